#pragma once

#include "store/survey.h"

namespace tensormount::store {

// How many times shrinking goes over each byte: to pack it, to read the pack back, and through the mount.
inline constexpr unsigned kShrinkPasses = 3;

struct Shrunk {
  FoundFile file;
  uint64_t after = 0;            // What its pack, record and links have added to the disk.
  std::optional<Digest> sha256;  // None in an estimate.
};

struct ShrinkReport : Omissions {
  std::vector<Shrunk> shrunk;
  std::vector<Path> relinked;  // They led to where the store used to be.
  uint64_t earlier_links = 0;
};

// What Shrink would report, as far as the survey can tell.
ShrinkReport Foresee(const Survey& survey);

// Moves each task's file into the store, and swaps it for its link. The store must be mounted.
ShrinkReport Shrink(const Survey& survey, const Store& store, const Runtime& runtime, Job& job);

}  // namespace tensormount::store
