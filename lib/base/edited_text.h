#pragma once

// Decodes text that a person has saved with an editor or a shell's redirection, perhaps on Windows.

#include <string>
#include <string_view>

namespace tensormount {

// Returns the text without its byte order mark. Text with a UTF-16 mark is converted to UTF-8. Any other text is not
// converted. `path` names the file in an error.
std::string WithoutByteOrderMark(std::string_view saved, std::string_view path);

// Like WithoutByteOrderMark, and also converts CRLF to LF. Throws unless the result is UTF-8 text.
std::string DecodeEditedText(std::string_view saved, std::string_view path);

}  // namespace tensormount
