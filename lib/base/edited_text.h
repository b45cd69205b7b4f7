#pragma once

// Decodes text that a person has saved with an editor or a shell's redirection, perhaps on Windows.

#include <string>
#include <string_view>

namespace tensormount {

// Returns the text without its byte order mark. UTF-16 with such a mark is converted to UTF-8, and any other bytes are
// unchanged. `path` names the file in an error.
std::string WithoutByteOrderMark(std::string_view saved, std::string_view path);

// The same with Unix line ends. Throws unless the result is UTF-8 text.
std::string DecodeEditedText(std::string_view saved, std::string_view path);

}  // namespace tensormount
