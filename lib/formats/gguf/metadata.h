#pragma once

// Converts GGUF's typed metadata values to text and back.

#include <optional>
#include <string>

#include "model/model.h"
#include "source/cursor.h"

namespace tensormount::gguf {

inline constexpr uint64_t kLargestMetadata = 256 * kMiB;
inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr uint64_t kDefaultAlignment = 32;

// Reads the counts, strings and values of a GGUF header. The reader keeps running totals of the text and of the array
// elements that it has read, and throws if either total exceeds its limit.
class MetadataReader {
 public:
  // `in` must outlive the reader.
  explicit MetadataReader(Cursor& in) : in_(in) {}

  uint64_t ReadCount(std::string_view what, uint64_t min_size, uint64_t most);
  std::string ReadString(std::string_view what);
  // Reads the type and the value that follow `key` in the file.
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
  bool has_lost_something_ = false;  // Set if converting the current value to text lost information, as for a NaN.
  std::string* copy_ = nullptr;      // If set, receives a little-endian copy of everything that is read.
};

void AppendString(std::string& out, std::string_view text);

// Returns the bytes that follow the entry's key in a GGUF file: its type and its value. An entry with no type is
// encoded as a string. Returns nullopt if the entry's text does not parse as its type.
std::optional<std::string> Encode(const MetadataEntry& entry);

// Returns the entry as it would be after writing and reading it back. Throws an error of `kind` if its text does not
// parse as its type.
MetadataEntry RoundTrip(const MetadataEntry& entry, std::string_view file, ErrorKind kind);

// Guesses the GGUF type of a new entry from its key and its text.
std::string TypeSuggestedBy(const MetadataEntry& entry);

}  // namespace tensormount::gguf
