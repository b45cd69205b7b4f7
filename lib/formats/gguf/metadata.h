#pragma once

#include <optional>
#include <string>

#include "model/model.h"
#include "source/cursor.h"

// GGUF's typed values, to the text that a model has and back.
namespace tensormount::gguf {

inline constexpr uint64_t kLargestMetadata = 256 * kMiB;
inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr uint64_t kDefaultAlignment = 32;

// Reads the parts of a header that have limits, which hold for all that it reads together.
class MetadataReader {
 public:
  // `in` must outlast it.
  explicit MetadataReader(Cursor& in) : in_(in) {}

  uint64_t ReadCount(std::string_view what, uint64_t least_size, uint64_t most);
  std::string ReadString(std::string_view what);
  // The type and the value that follow a key.
  MetadataEntry ReadValueOf(std::string key);

 private:
  struct Budget {
    uint64_t text = kLargestMetadata;
    uint64_t elements = 32'000'000;
  };

  template <typename T>
  T Read(std::string_view what);
  void ReadInto(MetadataEntry& entry);
  void AppendValue(uint32_t type, int depth, std::string& out);
  uint32_t AppendArray(int depth, std::string& out);

  Cursor& in_;
  Budget budget_;
  bool has_lost_something_ = false;  // Of the value, in making text of it.
  std::string* copy_ = nullptr;      // Gets what is read, little-endian.
};

void AppendString(std::string& out, std::string_view text);

// The type and the value, as they follow the key. An entry with no type is a string. None if the text is not of its
// type.
std::optional<std::string> Encode(const MetadataEntry& entry);

// As it would be after writing and reading it. Throws an error of that kind if its text is not of its type.
MetadataEntry AsIfRead(const MetadataEntry& entry, std::string_view file, ErrorKind kind);

// For a new entry, from how its value is written.
std::string TypeSuggestedBy(const MetadataEntry& entry);

}  // namespace tensormount::gguf
