#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/completeness.h"
#include "model/dtype.h"
#include "source/folder.h"
#include "source/source.h"

namespace tensormount {

// Outermost first; empty for a scalar.
using Shape = std::vector<uint64_t>;

// "4096x11008", or "scalar".
std::string ShapeText(const Shape& shape);

// How the elements lie in a tensor's bytes. Only quantised types, which are served as stored, differ from C order.
enum class Order : uint8_t { kRowMajor, kTransposed, kCpuSpecific };
std::string_view NameOf(Order order);

struct Tensor {
  std::string name;  // Any bytes, and not necessarily unique.
  const DType* dtype = nullptr;
  Shape shape;
  SourcePtr data;  // Little-endian elements and nothing else.
  Order order = Order::kRowMajor;
  std::optional<float> multiplier;  // A value is the stored integer divided by this.

  uint64_t element_count() const { return Product(shape).value_or(0); }
};

struct MetadataEntry {
  std::string key;
  std::string value;            // Text as it is; anything structured as JSON.
  bool describes_file = false;  // About how the model is stored, so it means nothing once that changes.
};

// A check that reading the tensors does not make, such as the hash of a whole shard. Only `verify` runs it.
struct Check {
  std::string what;
  uint64_t bytes = 0;
  std::function<void(const ReadOptions&)> run;  // Throws CheckError.
  bool is_of_redundancy = false;                // What it guards can be made again from the rest.
};

// A file that the model was read from.
struct ModelFile {
  std::string name;  // As messages call it.
  uint64_t size = 0;
  SourcePtr stored;
};

// A plain description, which knows nothing of the format or the place that it came from.
struct Model {
  std::string format;
  std::vector<Tensor> tensors;  // In file order.
  std::vector<MetadataEntry> metadata;
  std::vector<Skipped> skipped;
  std::vector<Check> checks;
  std::vector<ModelFile> files;  // The one that was opened comes first.
  FolderPtr other_members;       // Of its archive, if it is one.

  uint64_t tensor_bytes() const;
  // Where the last tensor ends in the one source that they all lie in.
  uint64_t reach() const;
};

}  // namespace tensormount
