#pragma once

// Plans a `shrink` by sampling: which files to pack, against which bases, and how much that will save.

#include <set>
#include <variant>

#include "pack/write/writer.h"
#include "store/find_files.h"
#include "store/pack_index.h"

namespace tensormount::store {

// The smallest saving, as a fraction of a file's size, that justifies making the file depend on a mount.
inline constexpr double kMinGain = 0.05;

// A file that is worth shrinking.
struct Task {
  FoundFile file;
  uint64_t estimate = 0;  // The estimated growth of the store, in bytes.
  // The bytes that later tasks save by using this file as a base.
  uint64_t saving_as_base = 0;
  // Each base is the hash of a stored file, or the index of an earlier task.
  std::vector<std::variant<Digest, size_t>> bases;
  std::vector<Digest> lower_precision_forms;  // Stored files of lower precision that could be predicted from this one.
  bool may_be_stored = false;                 // An identical file may already be in the store when this task runs.
};

// What `shrink` will do, found by sampling and without changing anything.
struct Survey {
  // The most free space that the store's disk needs at any moment.
  uint64_t RoomNeeded(const Store& store) const;

  Found found;  // Its `files` is empty: each file has moved to `tasks`, `left_alone` or `failures`.
  std::vector<Task> tasks;
  std::set<Digest> lost_bases;     // Possibly missing bases, which packs in the store depend on.
  std::optional<PackIndex> index;  // Set only if the survey needed to read the index.
};

Survey SurveyFiles(Found found, const Store& store, uint32_t parity, const Runtime& runtime, Job& job);

// Whether storing the file in `stored_bytes` saves at least kMinGain, counting what later files save by it.
bool IsWorthwhile(const Task& task, uint64_t stored_bytes);
inline constexpr std::string_view kSmallGain = "it would save under";  // The prefix of SmallGain's message.
// Returns the reason to report for a file that is not worthwhile.
std::string SmallGain(const Task& task, uint64_t stored_bytes);

// Returns nullopt if the file is not a model.
std::optional<pack::FileToPack> OpenToPack(const FoundFile& found, Runtime& runtime);

}  // namespace tensormount::store
