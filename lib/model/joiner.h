#pragma once

// Merges the shards of a model into one Model.

#include <unordered_set>

#include "model/model.h"

namespace tensormount {

// Concatenates the shards that are passed to Add. A metadata entry is dropped if an earlier shard had the same key and
// value.
class Joiner {
 public:
  // `file` is named in the error if the merged model exceeds the limits in limits.h.
  explicit Joiner(std::string file) : file_(std::move(file)) {}

  void Add(Model part);
  Model& whole() { return whole_; }

 private:
  std::string file_;
  Model whole_;
  std::unordered_set<Key, KeyHash> known_metadata_;
};

}  // namespace tensormount
