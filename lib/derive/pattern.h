#pragma once

// Matches module names against the regular expressions in a configuration file.

#include "derive/config.h"

struct pcre2_real_code_8;

namespace tensormount::derive {

// Regular expressions with the semantics of Python's re.match. All matches share one work budget, so that a small
// configuration file cannot take minutes to process.
class PatternList {
 public:
  // Adds a regular expression. `origin` is the setting that it came from, for error messages.
  void Add(const std::string& expression, Config origin);
  // Adds a pattern that follows PEFT's rule: `key` must match the last dot-separated components of a name.
  void AddForLastComponents(const std::string& key, Config origin);

  // The index of the first pattern, in the order added, that matches the start of `name`.
  std::optional<size_t> FirstMatch(std::string_view name);

 private:
  struct Pattern {
    Config origin;
    std::shared_ptr<pcre2_real_code_8> code;
    // A suffix that every match must have, with '.' as a wildcard. Testing it first avoids most regex matching.
    std::string ending;
  };

  bool Matches(const Pattern& pattern, std::string_view name);
  void Charge(uint64_t work, const Pattern& pattern);

  std::vector<Pattern> patterns_;
  uint64_t work_ = 0;
};

}  // namespace tensormount::derive
