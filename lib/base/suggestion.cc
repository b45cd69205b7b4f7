#include "base/suggestion.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "base/text.h"

namespace tensormount {
namespace {

// Returns the number of edits that turn `a` into `b`, or nullopt if that exceeds `most`. An edit inserts, deletes or
// replaces a character, or swaps two adjacent characters.
std::optional<size_t> EditDistance(std::string_view a, std::string_view b, size_t most) {
  if (a.size() > b.size() + most || b.size() > a.size() + most) return std::nullopt;
  std::vector<size_t> two_above(b.size() + 1);
  std::vector<size_t> above(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (is_swap) row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
    if (std::ranges::min(row) > most) return std::nullopt;
  }
  return row.back() <= most ? std::optional(row.back()) : std::nullopt;
}

}  // namespace

std::string DidYouMean(std::string_view word) { return "did you mean " + Quoted(word) + "?"; }

Suggestion::Suggestion(std::string_view typed)
    : typed_(typed), max_edits_(std::min<size_t>((typed.size() + 1) / 3, 3)) {}

void Suggestion::Consider(std::string_view candidate) {
  constexpr size_t kLongestWord = 300;  // The work grows with the square of the length.
  if (typed_.size() > kLongestWord || max_edits_ == 0) return;
  const size_t edits = EditDistance(typed_, candidate, max_edits_).value_or(0);
  if (edits == 0) return;
  closest_ = candidate;
  max_edits_ = edits - 1;
}

std::string Suggestion::Or(std::string_view otherwise) const {
  return closest_.empty() ? std::string(otherwise) : DidYouMean(closest_);
}

}  // namespace tensormount
