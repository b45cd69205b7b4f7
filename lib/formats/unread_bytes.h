#pragma once

// Reports the bytes of a model's file that its reader did not account for, such as trailing data.

#include <string>

#include "formats/format.h"

namespace tensormount {

// Builds the error text for a file that has more bytes after the offset `end`, where its model ends.
struct Trailing {
  Trailing(const SourcePtr& whole, uint64_t model_end);

  // Throws an error with `cause` and `remedy`. Use this for formats whose own library rejects trailing data.
  [[noreturn]] void Fail() const;

  SourcePtr file;
  uint64_t end;
  bool is_model;
  std::string cause;
  std::string remedy;
};

// Lists any bytes after `end` as skipped, unless they are only zero padding.
void NoteTrailing(const SourcePtr& file, uint64_t end, Model& model);

// A tar ends at its first block of zeros, at `end`. Throws if there is more data after that block, which would mean
// that a second tar was appended, or that damage has zeroed a member's header.
void RequireOnlyTarPadding(const SourcePtr& tar, uint64_t end);

// Adds a Skipped entry for the whole file if it is large but yielded no tensors and little metadata. Such a file may
// hold weights in a layout that we do not recognise.
void NoteUnseenWeights(const Input& input, Model& model);

}  // namespace tensormount
