#pragma once

// The JSON type used for output, and its two text layouts.

#include <nlohmann/json.hpp>
#include <string>

namespace tensormount {

// JSON that we write. Keys keep their order, and numbers that are not finite become null.
using Json = nlohmann::ordered_json;

// Invalid UTF-8 becomes U+FFFD, and everything beyond ASCII is escaped so that no terminal acts on it.
inline std::string OneLine(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }
inline std::string Indented(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

}  // namespace tensormount
