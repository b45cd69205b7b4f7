#pragma once

// Diagnostics for files with trailing data, Git LFS pointers, and files that were split into pieces.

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

bool IsLfsPointer(std::string_view head);
inline constexpr std::string_view kLfsCause = "this is a Git LFS pointer, and the model itself was never downloaded";
inline constexpr std::string_view kLfsRemedy = "run `git lfs pull` in its repository";
// The text of a Git LFS pointer file, or an empty string for any other file.
std::string ReadLfsPointer(const Source& file);
void RequireNoLfsPointer(const Source& file);

// Call this from a catch block. Throws a more helpful error if `failure` concerns a file of `folder` that is an LFS
// pointer or was split into pieces. Otherwise returns.
void ThrowAdviceOn(const Error& failure, const Folder& folder);

}  // namespace tensormount
