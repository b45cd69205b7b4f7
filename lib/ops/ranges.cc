#include "ops/ranges.h"

namespace tensormount {
namespace {

// Cuts several items into pieces of at most `step` units, and numbers the pieces consecutively across the items.
class Steps {
 public:
  Steps(std::span<const uint64_t> sizes, uint64_t step) : sizes_(sizes), step_(step) {
    for (const uint64_t size : sizes) first_.push_back(first_.back() + DivideUp(size, step));
  }

  uint64_t count() const { return first_.back(); }
  std::pair<size_t, Extent> At(uint64_t number) const {
    const size_t index = std::ranges::upper_bound(first_, number) - first_.begin() - 1;
    return {index, Extent{(number - first_[index]) * step_, step_}.Overlap({0, sizes_[index]})};
  }

 private:
  std::span<const uint64_t> sizes_;
  uint64_t step_;
  std::vector<uint64_t> first_ = {0};
};

std::vector<uint64_t> SizesOf(std::span<const SourcePtr> sources) {
  std::vector<uint64_t> sizes;
  std::ranges::transform(sources, std::back_inserter(sizes), &Source::size);
  return sizes;
}

}  // namespace

std::vector<SourcePtr> DataOf(std::span<const Tensor> tensors) {
  std::vector<SourcePtr> sources;
  std::ranges::transform(tensors, std::back_inserter(sources), &Tensor::data);
  return sources;
}

void ForEachRange(std::span<const SourcePtr> sources, Job& job, const std::function<void(size_t, Extent)>& work) {
  const std::vector<uint64_t> sizes = SizesOf(sources);
  const Steps steps(sizes, 4 * kMiB);
  ParallelFor(steps.count(), job.threads, [&](size_t number) {
    const auto [index, extent] = steps.At(number);
    work(index, extent);
    job.done_bytes += extent.size;
  });
}

void ForEachRangeInOrder(std::span<const SourcePtr> sources, Job& job,
                         const std::function<OrderedStep(size_t, Extent)>& work) {
  const std::vector<uint64_t> sizes = SizesOf(sources);
  const Steps steps(sizes, 4 * kMiB);
  ParallelInOrder(steps.count(), job.threads, [&](size_t number) {
    const auto [index, extent] = steps.At(number);
    OrderedStep rest = work(index, extent);
    job.done_bytes += extent.size;
    return rest;
  });
}

void ForEachRun(std::span<const uint64_t> counts, Job& job, const std::function<OrderedStep(size_t, Extent)>& work) {
  for (const uint64_t count : counts) job.total_bytes += count * sizeof(float);
  const Steps steps(counts, 1 << 18);
  ParallelInOrder(steps.count(), job.threads, [&](size_t number) {
    const auto [index, elements] = steps.At(number);
    OrderedStep rest = work(index, elements);
    job.done_bytes += elements.size * sizeof(float);
    return rest;
  });
}

}  // namespace tensormount
