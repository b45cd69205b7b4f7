#pragma once

#include "store/survey.h"

namespace tensormount::store {

// How many times shrinking goes over each byte: to pack it, and to read the pack back.
inline constexpr unsigned kShrinkPasses = 2;

struct Shrunk {
  FoundFile file;
  uint64_t after = 0;            // What its pack and its record have added to the disk.
  std::optional<Digest> sha256;  // None in an estimate.
};

struct ShrinkReport : Omissions {
  std::vector<Shrunk> shrunk;
};

// Makes omissions of the files that these globs match, by their name or by their path in `folder`.
void LeaveExcluded(Found& found, const Path& folder, std::span<const std::string> globs);

// The same for the files of a folder that was a process's working folder when it was taken in, and still is. That
// process would see symlinks in the place of shrunk files, and could copy those over a good backup.
void LeaveWhereOthersAreBeneath(Found& found);

// What Shrink would report, as far as the survey can tell.
ShrinkReport Foresee(const Survey& survey);

// Packs each task's file, and has its folder's daemon give up the plain bytes. The folders must be mounted, and locked
// for packing.
ShrinkReport Shrink(const Survey& survey, const Store& store, const Runtime& runtime, Job& job);

}  // namespace tensormount::store
