#pragma once

// Recognises, redacts and percent-encodes URLs.

#include <string>
#include <string_view>

namespace tensormount::remote {

// Whether `source` starts with http://, https://, s3:// or hf://.
bool IsUrl(std::string_view source);

// Removes a URL's user, password, query and fragment, which may hold credentials. Other text is returned unchanged.
std::string Redacted(std::string_view source);

// Returns the URL's scheme, host and port as one string, for comparing origins. Throws if `url` is malformed.
std::string OriginOf(const std::string& url);

// These percent-encode every character except the unreserved ones. EncodedPath also keeps `/`.
std::string Encoded(std::string_view text);
std::string EncodedPath(std::string_view path);
std::string Decoded(const std::string& text);

}  // namespace tensormount::remote
