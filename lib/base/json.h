#pragma once

// The JSON type used for output, and functions that print it on one line or indented.

#include <nlohmann/json.hpp>
#include <string>

namespace tensormount {

// JSON that we write. Keys keep their order, and numbers that are not finite become null.
using Json = nlohmann::ordered_json;

// These convert JSON to text. Invalid UTF-8 becomes U+FFFD. All non-ASCII characters are escaped, so that a terminal
// cannot interpret any as a control code.
inline std::string OneLine(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }
inline std::string Indented(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

}  // namespace tensormount
