#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "pack/format/manifest.h"

// How files are cut up for packing.
namespace tensormount::pack {

// The tensor of scales that goes with an FP8 one.
struct TileScales {
  SourcePtr data;
  const DType* dtype = nullptr;
  Scaling::Tiles tiles;
};

// A run of a file that holds elements of one type, or with a null type anything else.
struct Region {
  Extent extent;
  const DType* dtype = nullptr;
  uint64_t kind = 0;      // Equal for regions that could be relatives.
  bool is_mixed = false;  // It holds several small tensors.
  // In elements: the length of a row, and of each matrix in a stack of them. 0 if it has none.
  uint32_t row = 0;
  uint64_t matrix = 0;
  std::shared_ptr<const TileScales> scales;
};
uint64_t KindOf(const DType& dtype, std::string_view shape);

struct FileToPack {
  std::string path;
  SourcePtr content;
  std::optional<Stamp> stamp;
  std::optional<uint32_t> link;  // The position of an earlier file that this is another name for.
  std::string origin;            // For a store: the absolute path that it had.
  // The most that a chunk of this extent may cost.
  std::function<int(Extent)> highest_cost = [](Extent) { return kHighestCost; };
  bool needs_finer_sources = false;  // It is not to be predicted from a coarser form of itself.
  std::vector<Region> tensors;       // In any order. They may overlap, and need not cover the file.
  // What a model in it needs in order to open: nothing, its two ends, or all that is no tensor.
  enum class Needed { kNothing, kEnds, kAllButTensors } needed = Needed::kNothing;
};

// Regions that cover the file end to end, and are each cut into chunks from their start. A large tensor is one, so
// that it is the same chunks in any pack. Small neighbours share one.
std::vector<Region> UnitsOf(const FileToPack& file);
// Whether it gets a sketch, and may be coded against a relative.
bool IsMatchable(const Region& unit);

// What is stored twice.
std::vector<Extent> HeaderRangesOf(const FileToPack& file);

}  // namespace tensormount::pack
