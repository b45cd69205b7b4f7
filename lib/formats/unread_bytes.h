#pragma once

// Reports the bytes of a model's file that its reader did not account for, such as trailing data.

#include <string>

#include "formats/format.h"

namespace tensormount {

// Explains a file that continues after `end`, where its model ends.
struct Trailing {
  Trailing(const SourcePtr& whole, uint64_t model_end);

  // Throws the explanation as an error. Use this for formats whose own library rejects trailing data.
  [[noreturn]] void Fail() const;

  SourcePtr file;
  uint64_t end;
  bool is_model;
  std::string cause;
  std::string remedy;
};

// Lists any bytes after `end` as skipped, unless they are only zero padding.
void NoteTrailing(const SourcePtr& file, uint64_t end, Model& model);

// If a large file gave no tensors and little metadata, lists it as skipped, since it may hold weights in an unknown
// form.
void NoteUnseenWeights(const Input& input, Model& model);

}  // namespace tensormount
