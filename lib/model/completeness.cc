#include "model/completeness.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/wording.h"

namespace tensormount {

bool Violates(const Skipped& skipped, Need need) { return static_cast<int>(skipped.kind) < static_cast<int>(need); }

const Skipped* FindWorstSkipped(std::span<const Skipped> skipped, Need need) {
  const auto gravest = std::ranges::min_element(skipped, {}, &Skipped::kind);
  return gravest != skipped.end() && Violates(*gravest, need) ? &*gravest : nullptr;
}

void Require(Need need, std::span<const Skipped> skipped, std::string_view file) {
  const Skipped* gravest = FindWorstSkipped(skipped, need);
  if (gravest == nullptr) return;
  const auto count = std::ranges::count_if(skipped, [&](const Skipped& one) { return Violates(one, need); });
  const bool is_lost = gravest->kind == Skipped::Kind::kLost;
  const std::string cause =
      fmt::format("{} {} ({}){}", Quoted(gravest->name), is_lost ? "is lost" : "would be left out", gravest->reason,
                  count > 1 ? fmt::format(", and {} more would be missing", count - 1) : "");
  if (is_lost) throw Error(kCorrupt, file, cause, "use an intact copy");
  throw Error(kUnsupported, file, cause, {"keep the original; ", Term::kKeepGoingOption, " writes the rest"});
}

}  // namespace tensormount
