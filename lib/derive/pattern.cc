#include "derive/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/handle.h"
#include "base/text.h"

namespace tensormount::derive {
namespace {

// A limit on the total work of matching names against one PatternList. One unit is one call to HasEnding. Using up the
// limit takes about a second.
constexpr uint64_t kMaxMatchingWork = 300'000'000;
constexpr uint64_t kWorkOfBacktrackingStep = 4;

bool HasEnding(std::string_view name, std::string_view ending) {
  return name.size() >= ending.size() &&
         std::equal(ending.rbegin(), ending.rend(), name.rbegin(),
                    [](char wanted, char found) { return wanted == found || wanted == '.'; });
}

}  // namespace

void PatternList::Add(const std::string& expression, Config origin) {
  int failure = 0;
  size_t offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(AsBytes(expression).data(), expression.size(), PCRE2_ANCHORED, &failure, &offset, nullptr),
      pcre2_code_free);
  if (!code) origin.Refuse("and " + Quoted(expression) + " is not a valid regular expression");
  patterns_.push_back({std::move(origin), code});
}

void PatternList::AddForLastComponents(const std::string& key, Config origin) {
  Add(R"((.*\.)?()" + key + ")$", std::move(origin));
  const auto is_plain = [](uint8_t c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  if (std::ranges::all_of(key, is_plain)) patterns_.back().ending = key;
}

std::optional<size_t> PatternList::FirstMatch(std::string_view name) {
  for (size_t index = 0; index < patterns_.size(); ++index) {
    Charge(1, patterns_[index]);
    if (HasEnding(name, patterns_[index].ending) && Matches(patterns_[index], name)) return index;
  }
  return std::nullopt;
}

// PCRE2 does not report how many steps a match took. So the match is retried with growing step limits, and each attempt
// is charged its full limit.
bool PatternList::Matches(const Pattern& pattern, std::string_view name) {
  const Handle<pcre2_match_data, pcre2_match_data_free> match(Allocated(pcre2_match_data_create(1, nullptr)));
  const Handle<pcre2_match_context, pcre2_match_context_free> context(Allocated(pcre2_match_context_create(nullptr)));
  pcre2_set_heap_limit(context.get(), 16 * 1024);  // In KiB.
  for (uint32_t steps = 32;; steps *= 4) {
    Charge(steps * kWorkOfBacktrackingStep * DivideUp(name.size() + 1, 256), pattern);
    pcre2_set_match_limit(context.get(), steps);
    const int outcome =
        pcre2_match(pattern.code.get(), AsBytes(name).data(), name.size(), 0, 0, match.get(), context.get());
    if (outcome >= PCRE2_ERROR_NOMATCH) return outcome >= 0;
    if (outcome != PCRE2_ERROR_MATCHLIMIT) Charge(kMaxMatchingWork, pattern);
  }
}

void PatternList::Charge(uint64_t work, const Pattern& pattern) {
  work_ += work;
  if (work_ > kMaxMatchingWork) pattern.origin.Refuse("and the patterns there take too long to match");
}

}  // namespace tensormount::derive
