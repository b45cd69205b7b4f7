#pragma once

#include <unordered_map>

#include "formats/checkpoint/checkpoint.h"

namespace tensormount::dcp {

struct Record {
  Extent extent;
  uint32_t file = 0;
  bool is_zstd = false;
};

// A tensor, or a value that torch.save wrote whole.
struct Item {
  Mosaic mosaic;
  bool is_tensor = false;
  std::string type_name;        // A tensor's, if the type is unknown.
  std::vector<Record> records;  // One for each box, or for a value its copies.
};

// What .metadata says, or every rank's own file together.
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
