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

}  // namespace

void Joiner::Add(Model part) {
  RequireAtMost(whole_.tensors.size() + part.tensors.size(), kMaxTensors, "tensors", file_);
  if (whole_.format.empty()) whole_.format = part.format;
  // A metadata entry is dropped if it repeats one from an earlier shard, but duplicates within one shard are kept. So
  // this shard's entries are added to `known_metadata_` only after the loop.
  std::vector<Key> added;
  for (MetadataEntry& entry : part.metadata) {
    const Key key = MakeKey("", entry.key, entry.value);
    if (known_metadata_.contains(key)) continue;
    added.push_back(key);
    whole_.metadata.push_back(std::move(entry));
  }
  known_metadata_.insert(added.begin(), added.end());
  MoveAll(part.tensors, whole_.tensors);
  MoveAll(part.skipped, whole_.skipped);
  MoveAll(part.checks, whole_.checks);
  MoveAll(part.files, whole_.files);
  RequireWithinLimits(whole_, file_);
}

}  // namespace tensormount
