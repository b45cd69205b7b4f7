#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/threads.h"
#include "model/model.h"
#include "source/stream.h"

// Work on all of the job's threads, cut so that one huge tensor and many small ones keep them equally busy.
namespace tensormount {

std::vector<SourcePtr> DataOf(std::span<const Tensor> tensors);

// Calls work(index of the source, a few MiB of it), and counts those as done.
void ForEachRange(std::span<const SourcePtr> sources, Job& job, const std::function<void(size_t, Extent)>& work);

// The same, but what `work` returns runs in order.
void ForEachRangeInOrder(std::span<const SourcePtr> sources, Job& job,
                         const std::function<OrderedStep(size_t, Extent)>& work);

// Calls work(index of the tensor, some of its elements). What that returns runs in order, so sums are reproducible.
// `counts` are the tensors' numbers of elements.
void ForEachRun(std::span<const uint64_t> counts, Job& job, const std::function<OrderedStep(size_t, Extent)>& work);

}  // namespace tensormount
