#pragma once

#include "derive/config.h"

struct pcre2_real_code_8;

namespace tensormount::derive {

// A regular expression from a configuration, which the library that wrote it gives to Python's re.match.
class Pattern {
 public:
  // `origin` is the setting that an error should name.
  Pattern(const std::string& expression, Config origin);

  bool MatchesStartOf(std::string_view name) const;

 private:
  Config origin_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace tensormount::derive
