#pragma once

// Finds what the user probably meant by a mistyped word.

#include <string>
#include <string_view>

namespace tensormount {

// Returns `did you mean "word"?`.
std::string DidYouMean(std::string_view word);

class Suggestion {
 public:
  explicit Suggestion(std::string_view typed);

  // Keeps `candidate` if it is within a few edits of the typed word, and closer than every earlier candidate.
  void Consider(std::string_view candidate);

  // Returns advice for an error message: `did you mean "x"?`, or `otherwise` if no candidate was close.
  std::string Or(std::string_view otherwise) const;

 private:
  std::string typed_;
  size_t max_edits_;  // The largest edit distance at which a candidate is still kept.
  std::string closest_;
};

}  // namespace tensormount
