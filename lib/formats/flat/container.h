#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/flat/tables.h"
#include "formats/format.h"

namespace tensormount::flat {

// One ModelContainer file. Its root is read at once, and its sections on request.
class Container {
 public:
  struct Shard {
    int index = 0;
    int count = 0;
    std::string base_filename;
  };
  // `arrays` wins over `graph` across a whole set, so the two stay apart until the set has been read.
  struct Content {
    Model graph;
    Model rest;
  };

  // None if the file is a bare graph.
  static std::optional<Container> Open(const Input& input);

  const Input& input() const { return input_; }
  const std::optional<Shard>& shard() const { return shard_; }
  const Content& root_content() const { return root_content_; }

  size_t section_count() const { return sections_.size(); }
  // A damaged section comes back as skipped. Thread-safe.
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
  std::vector<Section> sections_;  // Those that the root does not hold itself.
};

}  // namespace tensormount::flat
