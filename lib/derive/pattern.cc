#include "derive/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/handle.h"
#include "base/text.h"

namespace tensormount::derive {

Pattern::Pattern(const std::string& expression, Config origin) : origin_(std::move(origin)) {
  int failure = 0;
  size_t offset = 0;
  // With a limit, so that one which backtracks without end is an error and no hang.
  const std::string limited = "(*LIMIT_MATCH=100000)" + expression;
  code_.reset(pcre2_compile(AsBytes(limited).data(), limited.size(), PCRE2_ANCHORED, &failure, &offset, nullptr),
              pcre2_code_free);
  if (!code_) origin_.Refuse("and " + Quoted(expression) + " is no regular expression");
}

bool Pattern::MatchesStartOf(std::string_view name) const {
  const Handle<pcre2_match_data, pcre2_match_data_free> match(pcre2_match_data_create(1, nullptr));
  const int outcome = pcre2_match(code_.get(), AsBytes(name).data(), name.size(), 0, 0, match.get(), nullptr);
  if (outcome < PCRE2_ERROR_NOMATCH) origin_.Refuse("and its pattern takes too long to match");
  return outcome >= 0;
}

}  // namespace tensormount::derive
