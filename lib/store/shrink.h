#pragma once

// `shrink`: packs the files that SurveyFiles has chosen, and replaces them with shrunk files.

#include "store/survey.h"

namespace tensormount::store {

// Shrinking goes over each byte twice: once to pack it, and once to verify the pack by reading it back.
inline constexpr unsigned kShrinkPasses = 2;

struct Shrunk {
  FoundFile file;
  uint64_t after = 0;            // The disk space that the file's pack and metadata have added to the store.
  std::optional<Digest> sha256;  // Not set in a dry run.
};

struct ShrinkReport : Problems {
  std::vector<Shrunk> shrunk;
};

// For a dry run: estimates the report that Shrink would return, without packing anything.
ShrinkReport EstimateReport(const Survey& survey);

// Packs each file in `survey.tasks`, and asks the daemon of the file's folder to free the uncompressed data. The
// folders must be mounted, and the caller must hold each folder's LockForPacking.
ShrinkReport Shrink(const Survey& survey, const Store& store, const Runtime& runtime, Job& job);

}  // namespace tensormount::store
