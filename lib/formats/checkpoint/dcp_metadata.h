#pragma once

// Parses the .metadata pickle of a PyTorch distributed checkpoint (DCP).

#include <unordered_map>

#include "formats/checkpoint/boxed_tensor.h"
#include "formats/checkpoint/checkpoint.h"

namespace tensormount::dcp {

struct Record {
  Extent extent;
  uint32_t file = 0;
  bool is_zstd = false;
};

// One entry of the checkpoint's state dict. A tensor may be saved in several parts. Any other Python value is saved in
// one piece.
struct Item {
  BoxedTensor boxed;
  bool is_tensor = false;
  std::string type_name;  // Set only for a tensor of an unknown type.
  // Where the data is stored. A tensor has one Record for each rectangular part in `boxed`. Any other value has one
  // Record for each saved copy.
  std::vector<Record> records;
};

// The contents of .metadata, or of all the per-rank metadata files combined.
class Metadata {
 public:
  void Add(const SourcePtr& file);

  std::deque<Item> items;
  std::vector<std::string> files;

 private:
  class Reader;

  std::unordered_map<std::string_view, uint32_t> item_numbers_;
  std::unordered_map<std::string, uint32_t> file_numbers_;
};

}  // namespace tensormount::dcp
