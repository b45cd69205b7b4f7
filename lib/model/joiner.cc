#include "model/joiner.h"

#include "model/limits.h"

namespace tensormount {
namespace {

template <typename T>
void MoveAll(std::vector<T>& from, std::vector<T>& to) {
  if (to.empty()) {
    to = std::move(from);
  } else {
    to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
  }
}

Key KeyOf(const MetadataEntry& entry) { return MakeKey("", entry.key, entry.value); }

}  // namespace

void Joiner::Add(Model part) {
  RequireAtMost(whole_.tensors.size() + part.tensors.size(), kMostTensors, "tensors", file_);
  if (whole_.format.empty()) whole_.format = part.format;
  std::erase_if(part.metadata, [&](const MetadataEntry& entry) { return known_metadata_.contains(KeyOf(entry)); });
  for (const MetadataEntry& entry : part.metadata) known_metadata_.insert(KeyOf(entry));
  MoveAll(part.tensors, whole_.tensors);
  MoveAll(part.metadata, whole_.metadata);
  MoveAll(part.skipped, whole_.skipped);
  MoveAll(part.checks, whole_.checks);
  MoveAll(part.files, whole_.files);
  RequireWithinLimits(whole_, file_);
}

}  // namespace tensormount
