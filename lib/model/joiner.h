#pragma once

#include <unordered_set>

#include "model/model.h"

namespace tensormount {

// Makes one model of several parts. Metadata that an earlier part had is not repeated.
class Joiner {
 public:
  // `file` is named if the whole passes the limits.
  explicit Joiner(std::string file) : file_(std::move(file)) {}

  void Add(Model part);
  Model& whole() { return whole_; }

 private:
  std::string file_;
  Model whole_;
  std::unordered_set<Key, KeyHash> known_metadata_;
};

}  // namespace tensormount
