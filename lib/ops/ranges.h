#pragma once

// Splits work on tensors into ranges and runs it on a job's threads. The threads stay equally busy whether there is one
// huge tensor or many small ones.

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

// Like ForEachRange, but `work` returns a follow-up function. The follow-ups run one at a time, in the order
// of the ranges.
void ForEachRangeInOrder(std::span<const SourcePtr> sources, Job& job,
                         const std::function<OrderedStep(size_t, Extent)>& work);

// Calls work(index of the tensor, range of elements) in parallel. `counts` has the number of elements in each tensor.
// `work` returns a follow-up function, and the follow-ups run in order, so that floating-point sums are reproducible.
void ForEachRun(std::span<const uint64_t> counts, Job& job, const std::function<OrderedStep(size_t, Extent)>& work);

}  // namespace tensormount
