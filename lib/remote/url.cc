#include "remote/url.h"

#include <algorithm>

#include "base/error.h"
#include "base/handle.h"
#include "remote/curl.h"

namespace tensormount::remote {
namespace {

void Free(char* text) { Curl().free(text); }
void Cleanup(CURLU* url) { Curl().url_cleanup(url); }

}  // namespace

bool IsUrl(std::string_view source) {
  return source.starts_with("http://") || source.starts_with("https://") || source.starts_with("s3://") ||
         source.starts_with("hf://");
}

// Parses the URL by hand. libcurl's parser would reject a malformed URL, which must be redacted too.
std::string Redacted(std::string_view source) {
  if (!source.starts_with("http") || !IsUrl(source)) return std::string(source);
  const size_t host = source.find("//") + 2;
  const size_t at = source.substr(0, source.find('/', host)).rfind('@');
  const std::string_view rest = source.substr(at == std::string_view::npos ? host : at + 1);
  return std::string(source.substr(0, host)) + std::string(rest.substr(0, rest.find_first_of("?#")));
}

std::string OriginOf(const std::string& url) {
  const Handle<CURLU, Cleanup> parsed(Allocated(Curl().url()));
  std::string origin;
  const bool is_valid = Curl().url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (!is_valid || Curl().url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) {
      throw Error(kUnsupported, Redacted(url), "this is not a valid URL",
                  "percent-encode its spaces and special characters");
    }
    origin += std::string(Handle<char, Free>(text).get()) + " ";
  }
  return origin;
}

std::string Encoded(std::string_view text) {
  if (text.empty()) return "";
  return Handle<char, Free>(Allocated(Curl().easy_escape(nullptr, text.data(), static_cast<int>(text.size())))).get();
}

std::string EncodedPath(std::string_view path) {
  std::string encoded = Encoded(path);
  for (size_t at = encoded.find("%2F"); at != std::string::npos; at = encoded.find("%2F", at))
    encoded.replace(at, 3, "/");
  return encoded;
}

std::string Decoded(const std::string& text) {
  int size = 0;
  const Handle<char, Free> decoded(Allocated(Curl().easy_unescape(nullptr, text.c_str(), 0, &size)));
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace tensormount::remote
