#pragma once

#include "formats/format.h"

// What is wrong with a file that is not simply cut short, and what a reader has passed over.
namespace tensormount {

// For a file that goes on after `end`, where its model ends.
struct Trailing {
  Trailing(const SourcePtr& whole, uint64_t model_end);

  // For a format whose own library refuses it.
  [[noreturn]] void Fail() const;

  SourcePtr file;
  uint64_t end;
  bool is_model;
  std::string cause;
  std::string remedy;
};

// Lists it as skipped, unless it is only padding.
void NoteTrailing(const SourcePtr& file, uint64_t end, Model& model);

// Lists the rest as skipped, if a large file has no tensors and little else to show.
void NoteUnseenWeights(const Input& input, Model& model);

bool IsLfsPointer(std::string_view head);
inline constexpr std::string_view kLfsCause = "this is a Git LFS pointer, and the model itself was never downloaded";
inline constexpr std::string_view kLfsRemedy = "run `git lfs pull` in its repository";
// The text of a pointer, or nothing if the file is something else.
std::string ReadLfsPointer(const Source& file);
void RequireNoLfsPointer(const Source& file);

// For a handler: throws a better error if `failure` is about a file of `folder` that is a pointer, or is in pieces.
void ThrowAdviceOn(const Error& failure, const Folder& folder);

}  // namespace tensormount
