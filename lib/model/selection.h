#pragma once

// Reads strided slices of tensors or files into the caller's memory, in parallel.

#include "model/layout.h"

namespace tensormount {

// A strided slice of a source, such as a slice of a tensor. It consists of byte ranges ("runs") of equal length, on a
// regular grid. The runs are copied to `into`, back to back.
struct Selection {
  SourcePtr source;
  Extent first_run;
  Shape counts;     // The number of runs along each axis of the grid. If it is empty, there is a single run.
  Strides strides;  // The distance in bytes between the starts of runs, along each axis.
  uint8_t* into = nullptr;
};

// Copies the bytes of each selection to the buffer `Selection::into`. Skips large gaps between selected bytes, and
// keeps only a few blocks in memory at a time. Throws kUsage, before reading anything, if a selection extends past the
// end of its source.
void ReadSelections(std::span<const Selection> selections, unsigned threads, const ReadOptions& options);

}  // namespace tensormount
