#pragma once

// Reads strided slices of sources into the caller's memory, in parallel.

#include "model/layout.h"

namespace tensormount {

// Equal runs of a source's bytes on a regular grid, such as a slice of a tensor. They are copied back to back to
// `into`.
struct Selection {
  SourcePtr source;
  Extent first_run;
  Shape counts;     // How many runs there are along each axis of the grid. With no axes there is one.
  Strides strides;  // The distance in bytes between the starts of runs, along each axis.
  uint8_t* into = nullptr;
};

// Reads only the blocks that hold selected bytes, and holds few at a time. Throws kUsage, before reading anything,
// if a selection reaches past its source.
void ReadSelections(std::span<const Selection> selections, unsigned threads, const ReadOptions& options);

}  // namespace tensormount
