#pragma once

// Turns tensor names and metadata keys into safe, unique file names.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensormount {

// Turns a tensor name or metadata key into a file name. The result is percent-escaped, and truncated to leave room for
// an extension such as ".npy". For a repeated name, pass an `occurrence` of 2, 3 and so on, which appends ~2 or ~3.
std::string FileStem(std::string_view name, size_t occurrence = 1);

// Maps names to unique file stems. Repeated names get ~2, ~3 and so on. The names must outlive the table.
class NameTable {
 public:
  explicit NameTable(const std::vector<std::string_view>& names);

  template <typename Item>
  static NameTable Of(const std::vector<Item>& items, std::string Item::*name) {
    std::vector<std::string_view> names;
    names.reserve(items.size());
    for (const Item& item : items) names.emplace_back(item.*name);
    return NameTable(names);
  }

  size_t size() const { return stems_.size(); }
  std::string operator[](size_t index) const { return std::string(stems_.at(index)); }
  std::optional<size_t> Find(std::string_view stem) const;
  // Returns the indexes of all names, sorted bytewise by their file stems.
  std::vector<uint32_t> Sorted() const;

 private:
  struct Place {
    uint32_t hash;
    uint32_t index;
  };

  std::string_view Keep(std::string stem);
  void Arrange();

  // The file name for each name, without an extension. Most names need no change, so their views point into the
  // caller's strings. The other views point into `other_stems_`.
  std::vector<std::string_view> stems_;
  std::vector<std::unique_ptr<std::string>> other_stems_;
  // An index for binary search, sorted by hash, then by file stem, then by position. Hashes are compared first because
  // names share long prefixes, which makes string comparisons slow. A hash table would let a hostile file slow down
  // lookups with colliding names.
  std::vector<Place> places_;
};

}  // namespace tensormount
