#pragma once

// Reads one file in SameDiff's ModelContainer format.

#include <optional>
#include <string>
#include <vector>

#include "formats/flat/tables.h"
#include "formats/format.h"

namespace tensormount::flat {

// One ModelContainer file. Open reads the FlatBuffer's root table, and ReadSection reads each section on request.
class Container {
 public:
  struct Shard {
    int index = 0;
    int count = 0;
    std::string base_filename;
  };
  // What was read from a container file. `graph` has the tensors of its SameDiff graphs, and `rest` has everything
  // else. The two are merged only after all shards have been read. The reason is that any shard's arrays section may
  // override a graph's tensor of the same name.
  struct Content {
    Model graph;
    Model rest;
  };

  // Returns nullopt if the file is a SameDiff graph with no container around it.
  static std::optional<Container> Open(const Input& input);

  const Input& input() const { return input_; }
  const std::optional<Shard>& shard() const { return shard_; }
  const Content& root_content() const { return root_content_; }

  size_t section_count() const { return sections_.size(); }
  // If the section is damaged, the result lists it as skipped. Thread-safe.
  Content ReadSection(size_t index) const;

 private:
  struct Section {
    std::string what;
    int8_t type;
    int8_t compression;
    Extent extent;
    uint32_t checksum;
  };

  explicit Container(Input input) : input_(std::move(input)) {}
  void ReadRoot(Tables& tables, const Table& root);
  void ReadSectionHeaders(Tables& tables, const Table& root);
  Tables Unpack(const Section& section) const;

  Input input_;
  std::optional<Shard> shard_;
  Content root_content_;
  std::vector<Section> sections_;  // The sections that are stored outside the root table.
};

}  // namespace tensormount::flat
