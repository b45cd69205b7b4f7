#pragma once

#include <string>
#include <string_view>

// Text that a person has saved with an editor or a shell's redirection, perhaps on Windows.
namespace tensormount {

// As UTF-8 with no byte order mark. UTF-16 is converted if it has such a mark, and other bytes stay as they are.
// `path` is what an error calls the file.
std::string WithoutByteOrderMark(std::string_view saved, std::string_view path);

// The same with Unix line ends. Throws unless the result is UTF-8 text.
std::string DecodeEditedText(std::string_view saved, std::string_view path);

}  // namespace tensormount
