#pragma once

// Recognises, redacts and percent-encodes URLs.

#include <string>
#include <string_view>

namespace tensormount::remote {

// Whether a SOURCE is http://, https://, s3:// or hf://.
bool IsUrl(std::string_view source);

// Removes a URL's user, password, query and fragment, which may hold credentials. Other text is returned unchanged.
std::string Redacted(std::string_view source);

// Scheme, host and port. Throws if `url` is malformed.
std::string OriginOf(const std::string& url);

// Percent-encodes all but unreserved characters and, in a path, `/`.
std::string Encoded(std::string_view text);
std::string EncodedPath(std::string_view path);
std::string Decoded(const std::string& text);

}  // namespace tensormount::remote
