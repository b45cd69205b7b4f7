#pragma once

// Decodes text files that users write with an editor or with a shell's `>`. Such files may come from Windows, and have
// a byte order mark, UTF-16 or CRLF line ends.

#include <string>
#include <string_view>

namespace tensormount {

// Returns the text without its byte order mark. Text with a UTF-16 mark is converted to UTF-8. Any other text is not
// converted. `path` names the file in an error.
std::string WithoutByteOrderMark(std::string_view saved, std::string_view path);

// Like WithoutByteOrderMark, and also converts CRLF to LF. Throws unless the result is UTF-8 text.
std::string DecodeEditedText(std::string_view saved, std::string_view path);

}  // namespace tensormount
