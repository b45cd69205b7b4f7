#pragma once

// Divides files into units for packing. A unit is one large tensor, a run of small ones, or other data.

#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "pack/format/manifest.h"

namespace tensormount::pack {

// The tensor of scales that belongs to an FP8 tensor.
struct TileScales {
  SourcePtr data;
  const DType* dtype = nullptr;
  Scaling::Tiles tiles;
};

// A range of a file that holds elements of one type or, if `dtype` is null, non-tensor data.
struct Region {
  Extent extent;
  const DType* dtype = nullptr;
  uint64_t kind = 0;      // A hash of the type and shape. A delta base must be of the same kind.
  bool is_mixed = false;  // The region holds several small tensors.
  // The number of elements in a row, and in each matrix of a stack of matrices. 0 if not applicable.
  uint32_t row = 0;
  uint64_t matrix = 0;
  std::shared_ptr<const TileScales> scales;
};
uint64_t KindOf(const DType& dtype, std::string_view shape);

struct FileToPack {
  std::string path;
  SourcePtr content;
  std::optional<Stamp> stamp;
  std::optional<uint32_t> link;  // If this file is a link, the index of the earlier file that has its contents.
  std::string origin;            // For a pack in the store of shrunk folders, the file's original absolute path.
  // Returns the highest chain depth (see manifest.h) allowed for a chunk in the given range.
  std::function<int(Extent)> max_depth = [](Extent) { return kMaxChainDepth; };
  bool needs_finer_sources = false;  // The file must not be predicted from a lower-precision form of itself.
  std::vector<Region> tensors;       // In any order. They may overlap, and need not cover the file.
  // The bytes needed to open the model in this file, which get a spare copy: none, its two ends, or all non-tensor
  // data.
  enum class Needed { kNothing, kEnds, kAllButTensors } needed = Needed::kNothing;
};

// Returns regions that cover the whole file. Each is cut into chunks from its own start. A large tensor has a region to
// itself, so that it yields the same chunks in any pack. Adjacent small tensors share a region.
std::vector<Region> UnitsOf(const FileToPack& file);
// Whether the unit gets a sketch, and may be stored as a delta from a similar tensor.
bool IsMatchable(const Region& unit);

// The ranges of the file's model header, which the pack stores twice.
std::vector<Extent> HeaderRangesOf(const FileToPack& file);

}  // namespace tensormount::pack
