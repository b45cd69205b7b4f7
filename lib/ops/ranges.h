#pragma once

// Runs work on a job's threads, split so that one huge tensor and many small ones keep them equally busy.

#include <functional>
#include <span>
#include <vector>

#include "base/threads.h"
#include "model/model.h"
#include "source/stream.h"

namespace tensormount {

std::vector<SourcePtr> DataOf(std::span<const Tensor> tensors);

// Calls work(index of the source, range) for ranges of a few MiB, and adds each range to the job's progress.
void ForEachRange(std::span<const SourcePtr> sources, Job& job, const std::function<void(size_t, Extent)>& work);

// The same, but `work` returns a step, and the steps run in the order of the ranges.
void ForEachRangeInOrder(std::span<const SourcePtr> sources, Job& job,
                         const std::function<OrderedStep(size_t, Extent)>& work);

// Calls work(index of the tensor, range of elements). The steps that `work` returns run in order, so sums are
// reproducible. `counts` has the number of elements in each tensor.
void ForEachRun(std::span<const uint64_t> counts, Job& job, const std::function<OrderedStep(size_t, Extent)>& work);

}  // namespace tensormount
