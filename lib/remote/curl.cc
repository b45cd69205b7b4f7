#include "remote/curl.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"

namespace tensormount::remote {
namespace {

#ifdef TENSORMOUNT_BUNDLES_CURL

// The Python wheel links its own libcurl, because some systems have too old a version. That copy does not know where
// the system keeps its CA bundle, so search the usual places.
CurlLibrary Load() {
#define TENSORMOUNT_CURL_LINKED(name) curl_##name,
  CurlLibrary curl = {TENSORMOUNT_CURL_FUNCTIONS(TENSORMOUNT_CURL_LINKED)};
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem"}) {
    if (curl.ca_bundle.empty() && access(file, R_OK) == 0) curl.ca_bundle = file;
  }
  return curl;
}

#else

CurlLibrary Load() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW);
  const auto find = [&](const char* name) {
    if (void* address = library != nullptr ? dlsym(library, name) : nullptr) return address;
    throw Error(kUnsupported, "libcurl.so.4", "URLs need libcurl 7.85 or later", "install libcurl4");
  };
#define TENSORMOUNT_CURL_LOADED(name) reinterpret_cast<decltype(&curl_##name)>(find("curl_" #name)),
  return {TENSORMOUNT_CURL_FUNCTIONS(TENSORMOUNT_CURL_LOADED)};
}

#endif

}  // namespace

const CurlLibrary& Curl() {
  static const CurlLibrary kCurl = [] {
    CurlLibrary curl = Load();
    curl.global_init(CURL_GLOBAL_DEFAULT);
    return curl;
  }();
  return kCurl;
}

}  // namespace tensormount::remote
