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

// Whether a terminal or a log could act on this one character of UTF-8.
bool IsControl(std::string_view character);

// `text` with everything a terminal or log could act on spelled \xNN: controls, direction overrides, invalid UTF-8.
std::string Printable(std::string_view text);

// The same for a cell of tab-separated text. A first character that would open a quotation in a CSV reader, or a
// formula in a spreadsheet, is also escaped.
std::string TableCell(std::string_view text);

// A name from a model as it appears in a message: in quotes, and cut if very long.
std::string Quoted(std::string_view name);

// "1.5 GiB"
std::string HumanSize(uint64_t bytes);

// "1 tensor", "2 tensors"
std::string Counted(uint64_t count, std::string_view noun);

// "a, b, c", cut short if there are many.
std::string Listed(std::span<const std::string> names);
std::string ListedInQuotes(std::span<const std::string> names);

// Removes the characters of `junk` from both ends.
std::string_view Trimmed(std::string_view text, std::string_view junk = " \t\r\n");

// Returns nothing unless all of `text` is one whole number that fits.
std::optional<uint64_t> ParseWhole(std::string_view text, int base = 10);

// Orders runs of digits by value, so that layer 2 comes before layer 10.
bool NaturalLess(std::string_view a, std::string_view b);

// Shell-style matching in which `*` also matches `/`.
bool MatchesGlob(const std::string& glob, const std::string& name);

}  // namespace tensormount
