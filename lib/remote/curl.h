#pragma once

// Loads libcurl on demand.

#include <curl/curl.h>

#include <string>

namespace tensormount::remote {

// clang-format off
#define TENSORMOUNT_CURL_FUNCTIONS(X) \
  X(global_init) X(free) X(slist_append) X(slist_free_all) X(url) X(url_cleanup) X(url_set) X(url_get) \
  X(easy_init) X(easy_cleanup) X(easy_reset) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_nextheader) \
  X(easy_strerror) X(easy_escape) X(easy_unescape)
// clang-format on

// libcurl's functions, loaded when the first URL is opened. Linking to the system's libcurl instead would load thirty
// more libraries into every process, even one that reads only local files.
struct CurlLibrary {
#define TENSORMOUNT_CURL_MEMBER(name) decltype(&curl_##name) name;  // NOLINT(bugprone-macro-parentheses)
  TENSORMOUNT_CURL_FUNCTIONS(TENSORMOUNT_CURL_MEMBER)

  std::string ca_bundle;  // The path of the system's CA bundle, if libcurl does not know it.
};

const CurlLibrary& Curl();

}  // namespace tensormount::remote
