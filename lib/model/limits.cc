#include "model/limits.h"

#include <fmt/format.h>

namespace tensormount {

void RequireAtMost(uint64_t count, uint64_t limit, std::string_view what, std::string_view file) {
  if (count <= limit) return;
  throw Error(kUnsupported, file,
              fmt::format("it has more than {} {}, which is the limit", fmt::group_digits(limit), what),
              "split the model, or if it is not that large, download it again");
}

void RequireWithinLimits(const Model& model, std::string_view file) {
  RequireAtMost(model.tensors.size() + model.skipped.size(), kMaxTensors, "tensors", file);
  RequireAtMost(model.metadata.size(), kMaxTensors, "metadata entries", file);
}

}  // namespace tensormount
