#include "remote/curl.h"

#include <dlfcn.h>

#include "base/error.h"

namespace tensormount::remote {
namespace {

// Converts to whichever function pointer it initialises.
struct Symbol {
  void* address;
  template <typename Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address);
  }
};

CurlLibrary Load() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW);
  const auto find = [&](const char* name) {
    void* address = library != nullptr ? dlsym(library, name) : nullptr;
    if (address == nullptr)
      throw Error(kUnsupported, "libcurl.so.4", "URLs need libcurl 7.85 or later", "install libcurl4");
    return Symbol{address};
  };
  const CurlLibrary curl = {find("curl_global_init"),   find("curl_free"),           find("curl_easy_init"),
                            find("curl_easy_cleanup"),  find("curl_easy_reset"),     find("curl_easy_setopt"),
                            find("curl_easy_perform"),  find("curl_easy_getinfo"),   find("curl_easy_header"),
                            find("curl_easy_strerror"), find("curl_easy_escape"),    find("curl_easy_unescape"),
                            find("curl_slist_append"),  find("curl_slist_free_all"), find("curl_url"),
                            find("curl_url_cleanup"),   find("curl_url_set"),        find("curl_url_get")};
  curl.global_init(CURL_GLOBAL_DEFAULT);
  return curl;
}

}  // namespace

const CurlLibrary& Curl() {
  static const CurlLibrary kCurl = Load();
  return kCurl;
}

}  // namespace tensormount::remote
