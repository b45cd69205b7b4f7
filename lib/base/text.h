#pragma once

// Checks, escapes and formats text for messages and tables.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tensormount {

bool IsUtf8(std::string_view text);

// The length of the character that starts `text`, or 0 if that is not valid UTF-8.
size_t CharacterLength(std::string_view text);

// Whether a UTF-8 character could disrupt a terminal or a log. That covers control codes, line separators and the
// characters that change the direction of text.
bool IsControl(std::string_view character);

// Makes `text` safe to print. Invalid UTF-8 and control characters (see IsControl) are written as \xNN.
std::string Printable(std::string_view text);

// Like Printable, for a cell of tab-separated text. Also escapes a special first character. For example, a leading `"`
// starts a quoted field in a CSV reader, and a leading `=` starts a formula in a spreadsheet.
std::string TableCell(std::string_view text);

// Formats a name from a model file for a message. The name is escaped, quoted, and truncated if it is very long.
std::string Quoted(std::string_view name);

// Formats a size, as in "1.5 GiB".
std::string HumanSize(uint64_t bytes);

// Formats a count with its noun, as in "1 tensor" or "2 tensors".
std::string Counted(uint64_t count, std::string_view noun);

// Joins names as "a, b, c". A long list is truncated, and ends with "and N more".
std::string Listed(std::span<const std::string> names);
std::string ListedInQuotes(std::span<const std::string> names);

// Removes the characters of `junk` from both ends.
std::string_view Trimmed(std::string_view text, std::string_view junk = " \t\r\n");

// Parses all of `text` as an unsigned integer. Returns nullopt if it is anything else, or exceeds 64 bits.
std::optional<uint64_t> ParseWhole(std::string_view text, int base = 10);

// Orders runs of digits by value, so that layer 2 comes before layer 10.
bool NaturalLess(std::string_view a, std::string_view b);

// Shell-style matching in which `*` also matches `/`.
bool MatchesGlob(const std::string& glob, const std::string& name);

}  // namespace tensormount
