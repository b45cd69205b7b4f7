#pragma once

#include <set>
#include <variant>

#include "pack/write/writer.h"
#include "store/pack_index.h"
#include "store/walk.h"

namespace tensormount::store {

// A smaller saving is not worth depending on a mount for.
inline constexpr double kLeastGain = 0.05;

// A file that is worth shrinking.
struct Task {
  FoundFile file;
  uint64_t estimate = 0;  // Of what the store will grow by.
  uint64_t saves_others = 0;
  // Files of the store, or earlier tasks by their place.
  std::vector<std::variant<Digest, size_t>> bases;
  std::vector<Digest> coarser_forms;  // Files of the store that could be predicted from it.
  bool may_be_stored = false;         // By the time of its turn.
};

// What `shrink` will do, found by sampling and without changing anything.
struct Survey {
  // The most free space that the store's disk needs at any moment.
  uint64_t RoomNeeded(const Store& store) const;

  Found found;  // Each of its files has become a task or an omission.
  std::vector<Task> tasks;
  std::set<Digest> lost_bases;     // Packs that do not open may be waiting for these.
  std::optional<PackIndex> index;  // If it had to be read.
};

Survey SurveyFiles(Found found, const Store& store, uint32_t parity, const Runtime& runtime, Job& job);

bool IsWorthwhile(const Task& task, uint64_t stored_bytes);
inline constexpr std::string_view kSmallGain = "it would gain under";  // How that reason starts.
std::string SmallGain(const Task& task, uint64_t stored_bytes);

// None if it is no model.
std::optional<pack::FileToPack> OpenToPack(const FoundFile& found, Runtime& runtime);

}  // namespace tensormount::store
