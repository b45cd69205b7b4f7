#pragma once

// Plans a `shrink` by sampling the files: which to pack, which delta bases to use, and how much space that will save.

#include <set>
#include <variant>

#include "pack/write/writer.h"
#include "store/find_files.h"
#include "store/pack_index.h"

namespace tensormount::store {

// A file is shrunk only if that saves at least this fraction of its size. A smaller saving does not justify needing a
// mount to read the file.
inline constexpr double kMinGain = 0.05;

// A file that is worth shrinking.
struct Task {
  FoundFile file;
  uint64_t estimate = 0;  // The estimated growth of the store, in bytes.
  // The bytes that files packed later will save by using this file as their delta base.
  uint64_t saving_as_base = 0;
  // The file's delta bases. Each is the SHA-256 of a file in the store, or the index of an earlier Task in the Survey.
  std::vector<std::variant<Digest, size_t>> bases;
  // Files in the store that hold the same weights in a lower precision, and could use this file as their delta base.
  std::vector<Digest> lower_precision_forms;
  bool may_be_stored = false;  // An identical file may already be in the store when this task runs.
};

// What `shrink` will do, found by sampling and without changing anything.
struct Survey {
  // The most free space that the store's disk needs at any moment.
  uint64_t RoomNeeded(const Store& store) const;

  Found found;  // `found.files` is empty: each file has moved to `tasks`, `found.left_alone` or `found.failures`.
  std::vector<Task> tasks;
  std::set<Digest> lost_bases;     // Packs that other packs in the store depend on, but that may be missing.
  std::optional<PackIndex> index;  // The store's index of packs. Set only if SurveyFiles needed to read it.
};

// The estimates assume `parity` percent of parity data. If `parity` is nullopt, they use each folder's own setting.
Survey SurveyFiles(Found found, const Store& store, std::optional<uint32_t> parity, const Runtime& runtime, Job& job);

// Whether compressing the task's file to `stored_bytes` saves at least the fraction kMinGain of its size. The saving
// includes what later files gain by using this file as their delta base.
bool IsWorthwhile(const Task& task, uint64_t stored_bytes);
inline constexpr std::string_view kSmallGain = "it would save under";  // The prefix of SmallGain's message.
// Returns the message for a file that is skipped because shrinking it would save too little.
std::string SmallGain(const Task& task, uint64_t stored_bytes);

// Opens the file and finds its tensors. Returns nullopt if the file is not a model.
std::optional<pack::FileToPack> OpenToPack(const FoundFile& found, Runtime& runtime);

}  // namespace tensormount::store
