// TFLite stores a sparse tensor as a tree, whose leaves are the stored values. The tree has one level for each axis of
// the tensor, in any order. A block-sparse tensor then has one more level for each axis of its blocks. Each level is
// either dense, or compressed like the column indices of a CSR matrix.
#include "formats/tflite/sparsity.h"

#include <fmt/core.h>

#include <numeric>

#include "base/text.h"
#include "model/layout.h"

namespace tensormount::tflite {
namespace {

// The vtable offsets of fields. A union takes two slots: its type, and then its value.
enum SparsitySlot : uint16_t { kTraversalOrder = 4, kBlockMap = 6, kLevels = 8 };
enum LevelSlot : uint16_t { kLevelFormat = 4, kDenseSize = 6, kSegments = 8, kIndices = 12 };
constexpr uint16_t kIndexValues = 4;

// An array of unsigned integers, each `width` bytes wide (1, 2 or 4).
struct IndexList {
  uint64_t count() const { return data->size() / width; }
  uint64_t At(const Bytes& bytes, uint64_t index) const {
    uint64_t value = 0;
    std::memcpy(&value, bytes.data() + index * width, width);
    return value;
  }

  SourcePtr data;
  uint32_t width = 1;
};

struct SparseLevel {
  uint64_t length = 0;
  uint64_t stride = 0;  // The distance between consecutive indices of this level, in elements of the dense tensor.
  bool is_dense = true;
  // Used only if the level is not dense. As in CSR, the children of parent node n have the coordinates from
  // indices[segments[n]] up to, but not including, indices[segments[n + 1]].
  IndexList segments;
  IndexList indices;
};

template <typename T>
IndexList ReadIndexValues(flat::Tables& tables, const flat::Table& list) {
  const auto* values = tables.Field<flatbuffers::Vector<T>>(list, kIndexValues);
  return {values != nullptr ? tables.Payload(*values) : tables.Payload(nullptr), sizeof(T)};
}

IndexList ReadIndexList(flat::Tables& tables, const flat::Table& level, uint16_t slot) {
  enum : uint8_t { kInt32 = 1, kUint16, kUint8 };
  const auto type = tables.Scalar<uint8_t>(level, slot);
  const auto* list = tables.Field<flat::Table>(level, slot + 2);
  if (list == nullptr || type < kInt32 || type > kUint8) tables.Fail();
  if (type == kInt32) return ReadIndexValues<uint32_t>(tables, *list);
  return type == kUint16 ? ReadIndexValues<uint16_t>(tables, *list) : ReadIndexValues<uint8_t>(tables, *list);
}

// Goes down one level in a sparse tensor's index tree. `parents` has an offset in the dense tensor for each node of the
// level above. Returns the same kind of offset for each node of `level`, or nullopt if an index is out of range.
std::optional<std::vector<uint64_t>> Descend(const std::vector<uint64_t>& parents, const SparseLevel& level,
                                             const ReadOptions& options) {
  std::vector<uint64_t> places;
  if (level.is_dense) {
    for (const uint64_t parent : parents) {
      for (uint64_t index = 0; index < level.length; ++index) places.push_back(parent + index * level.stride);
    }
    return places;
  }
  const Bytes segments = level.segments.data->Read({0, level.segments.data->size()}, options);
  const Bytes indices = level.indices.data->Read({0, level.indices.data->size()}, options);
  for (size_t parent = 0; parent < parents.size(); ++parent) {
    const uint64_t end = level.segments.At(segments, parent + 1);
    if (level.segments.At(segments, parent) != places.size() || end < places.size() || end > level.indices.count())
      return std::nullopt;
    while (places.size() < end) {
      const uint64_t index = level.indices.At(indices, places.size());
      if (index >= level.length) return std::nullopt;
      places.push_back(parents[parent] + index * level.stride);
    }
  }
  if (places.size() != level.indices.count()) return std::nullopt;
  return places;
}

// Reads the levels of a sparse tensor's index tree. Returns an empty list if `sparsity` does not fit `shape`.
std::vector<SparseLevel> ReadLevels(flat::Tables& tables, const flat::Table& sparsity, const Shape& shape) {
  using Numbers = flatbuffers::Vector<uint32_t>;
  const std::vector<uint32_t> order = tables.Numbers(tables.Field<Numbers>(sparsity, kTraversalOrder));
  const std::vector<uint32_t> blocked_axes = tables.Numbers(tables.Field<Numbers>(sparsity, kBlockMap));
  const auto stored = flat::Elements(tables.Field<flat::List<flat::Table>>(sparsity, kLevels));
  const size_t rank = shape.size();
  if (blocked_axes.size() > rank || stored.size() != rank + blocked_axes.size() || Product(shape).value_or(0) == 0)
    return {};
  std::vector<uint32_t> axes(stored.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) return {};

  // Go from the innermost level outwards. The block levels are innermost, and a block's size is needed to compute the
  // length and stride of the outer level for the same axis.
  Shape lengths = shape;
  Strides strides = RowMajorStrides(shape);
  std::vector<SparseLevel> levels(stored.size());
  for (size_t depth = levels.size(); depth-- > 0;) {
    SparseLevel& level = levels[depth];
    const auto format = tables.Scalar<uint8_t>(*stored[depth], kLevelFormat);
    const auto dense_size = tables.Scalar<uint32_t>(*stored[depth], kDenseSize);
    const bool is_of_block = depth >= rank;
    if (format > 1 || is_of_block != (order[depth] >= rank)) return {};
    const uint32_t axis = is_of_block ? blocked_axes[order[depth] - rank] : order[depth];
    if (axis >= rank) return {};
    level.is_dense = format == 0;
    level.length = is_of_block ? dense_size : lengths[axis];
    level.stride = strides[axis];
    if (level.length == 0 || lengths[axis] % level.length != 0 || (level.is_dense && dense_size != level.length))
      return {};
    lengths[axis] /= level.length;
    strides[axis] *= level.length;
    if (level.is_dense) continue;
    level.segments = ReadIndexList(tables, *stored[depth], kSegments);
    level.indices = ReadIndexList(tables, *stored[depth], kIndices);
  }
  return levels;
}

}  // namespace

SparseIndex ReadSparsity(flat::Tables& tables, const flat::Table& sparsity, const std::string& name,
                         const Shape& shape) {
  const std::vector<SparseLevel> levels = ReadLevels(tables, sparsity, shape);
  const auto fail = [&] { tables.Fail("has a sparse tensor " + Quoted(name) + " whose indices do not fit its shape"); };
  if (levels.empty()) fail();
  SparseIndex index{.count = 1, .layout = "tflite"};
  for (const SparseLevel& level : levels) {
    index.layout += fmt::format(" {}*{}", level.length, level.stride);
    if (level.is_dense) {
      index.count = Multiply(index.count, level.length).value_or(kMaxSize);
      continue;
    }
    if (level.segments.count() <= index.count) fail();
    index.count = level.indices.count();
    index.layout += fmt::format(":{}:{}", level.segments.width, level.indices.width);
    index.sources.insert(index.sources.end(), {level.segments.data, level.indices.data});
  }
  index.read_places = [levels](const ReadOptions& options) {
    std::optional<std::vector<uint64_t>> places = std::vector<uint64_t>{0};
    for (const SparseLevel& level : levels) {
      if (places) places = Descend(*places, level, options);
    }
    return places;
  };
  return index;
}

}  // namespace tensormount::tflite
