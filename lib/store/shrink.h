#pragma once

// `shrink`: packs the files that a survey has chosen, and replaces them with shrunk files.

#include "store/survey.h"

namespace tensormount::store {

// How many times shrinking goes over each byte: to pack it, and to read the pack back.
inline constexpr unsigned kShrinkPasses = 2;

struct Shrunk {
  FoundFile file;
  uint64_t after = 0;            // The disk space that the file's pack and record have added.
  std::optional<Digest> sha256;  // Not set in a dry run.
};

struct ShrinkReport : Problems {
  std::vector<Shrunk> shrunk;
};

// Estimates the report of Shrink from the survey, for a dry run.
ShrinkReport EstimateReport(const Survey& survey);

// Packs each task's file, and asks its folder's daemon to free the plain content. The folders must be mounted, and the
// caller must hold their LockForPacking.
ShrinkReport Shrink(const Survey& survey, const Store& store, const Runtime& runtime, Job& job);

}  // namespace tensormount::store
