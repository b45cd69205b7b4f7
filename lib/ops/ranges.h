#pragma once

#include <functional>
#include <span>
#include <vector>

#include "model/model.h"
#include "source/stream.h"

namespace tensormount {

std::vector<SourcePtr> DataOf(std::span<const Tensor> tensors);

// Cuts `sources` into ranges of a few MiB and calls work(index of the source, range) on all of the job's threads, so
// that one huge tensor and many small ones keep them equally busy. Counts the ranges as done.
void ForEachRange(std::span<const SourcePtr> sources, Job& job, const std::function<void(size_t, Extent)>& work);

}  // namespace tensormount
