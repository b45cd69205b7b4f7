#pragma once

#include "derive/config.h"

struct pcre2_real_code_8;

namespace tensormount::derive {

// Regular expressions from a configuration, which the library that wrote it gives to Python's re.match. All their
// matches share one limit on work, so that a small file cannot take minutes.
class PatternList {
 public:
  // `origin` is the setting that an error should name.
  void Add(const std::string& expression, Config origin);
  // As PEFT has it: `key` must match the last steps of a name.
  void AddForLastSteps(const std::string& key, Config origin);

  // The first that matches the start of `name`, by the order of adding.
  std::optional<size_t> FirstMatch(std::string_view name);

 private:
  struct Pattern {
    Config origin;
    std::shared_ptr<pcre2_real_code_8> code;
    std::string ending;  // What a name must end with, where a dot is any character. It spares most of the matching.
  };

  bool Matches(const Pattern& pattern, std::string_view name);
  void Charge(uint64_t work, const Pattern& pattern);

  std::vector<Pattern> patterns_;
  uint64_t work_ = 0;
};

}  // namespace tensormount::derive
