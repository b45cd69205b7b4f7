#include "ops/ranges.h"

#include "base/threads.h"

namespace tensormount {

std::vector<SourcePtr> DataOf(std::span<const Tensor> tensors) {
  std::vector<SourcePtr> sources;
  std::ranges::transform(tensors, std::back_inserter(sources), &Tensor::data);
  return sources;
}

void ForEachRange(std::span<const SourcePtr> sources, Job& job, const std::function<void(size_t, Extent)>& work) {
  constexpr uint64_t kRange = 4 * kMiB;
  std::vector<uint64_t> first_range = {0};
  for (const SourcePtr& source : sources) first_range.push_back(first_range.back() + DivideUp(source->size(), kRange));
  ParallelFor(first_range.back(), job.threads, [&](size_t range) {
    const size_t index = std::ranges::upper_bound(first_range, range) - first_range.begin() - 1;
    const Extent extent = Extent{(range - first_range[index]) * kRange, kRange}.Overlap({0, sources[index]->size()});
    work(index, extent);
    job.done_bytes += extent.size;
  });
}

}  // namespace tensormount
