#include "formats/hdf5/layout.h"

namespace tensormount::hdf5 {
namespace {

// Reads a chunk's shape. HDF5 stores the element size as an extra, last dimension, which `axes` includes.
void ReadChunkShape(Fields& in, uint64_t axes, uint64_t field_size, Layout& layout) {
  in.Require(axes > 0);
  for (uint64_t axis = 0; axis + 1 < axes; ++axis) layout.chunk_shape.push_back(in.Number(field_size));
  layout.element_size = in.Number(field_size);
  in.Require(Multiply(Product(layout.chunk_shape), layout.element_size).value_or(0) > 0);
}

void ReadCompactData(Fields& in, uint64_t size, Layout& layout) {
  layout.address = in.offset();
  layout.size = size;
  in.Skip(size);
}

// Reads a layout message of version 1 or 2, which HDF5 wrote before release 1.6.3.
Layout ReadOldestLayout(Fields& in) {
  const uint64_t axes = in.U8();
  Layout layout{.kind = static_cast<Layout::Kind>(in.U8())};
  in.Require(layout.kind <= Layout::Kind::kChunked);
  in.Skip(5);
  if (layout.kind != Layout::Kind::kCompact) layout.address = in.OptionalAddress();
  if (layout.kind == Layout::Kind::kChunked) ReadChunkShape(in, axes, 4, layout);
  if (layout.kind != Layout::Kind::kCompact) return layout;
  in.Skip(4 * axes);
  ReadCompactData(in, in.U32(), layout);
  return layout;
}

// Reads a chunked layout message of version 4 or 5. These versions record which kind of chunk index the dataset uses.
// HDF5 chooses the kind by the number of axes that can grow.
void ReadIndexChoice(Fields& in, Layout& layout) {
  using enum Layout::Index;
  enum : uint8_t { kLeavesEdgesUnfiltered = 1, kHasFilteredSingleChunk = 2 };
  const auto [flags, axes, field_size] = std::array{in.U8(), in.U8(), in.U8()};
  layout.filters_edge_chunks = (flags & kLeavesEdgesUnfiltered) == 0;
  ReadChunkShape(in, axes, field_size, layout);
  layout.index = static_cast<Layout::Index>(in.U8());
  if (layout.index == kOldTree || layout.index > kTree || flags > (kLeavesEdgesUnfiltered | kHasFilteredSingleChunk)) {
    layout.kind = Layout::Kind::kUnknown;
    return;
  }
  if (layout.index == kSingleChunk && (flags & kHasFilteredSingleChunk) != 0) {
    layout.size = in.Length();
    layout.skipped_filters = in.U32();
  }
  // Skip the parameters of the chunk index. The index has another copy of them in its own header.
  if (layout.index == kFixedArray) in.Skip(1);
  if (layout.index == kExtensibleArray) in.Skip(5);
  if (layout.index == kTree) in.Skip(6);
  layout.address = in.OptionalAddress();
}

}  // namespace

Layout Layout::Read(Fields in) {
  const uint8_t version = in.U8();
  if (version == 0 || version > 5) return {};
  if (version < 3) return ReadOldestLayout(in);
  Layout layout{.kind = std::min(static_cast<Kind>(in.U8()), Kind::kUnknown)};
  if (layout.kind == Kind::kCompact) {
    ReadCompactData(in, in.U16(), layout);
  } else if (layout.kind == Kind::kContiguous) {
    layout.address = in.OptionalAddress();
    layout.size = in.Length();
  } else if (layout.kind == Kind::kChunked && version == 3) {
    const uint64_t axes = in.U8();
    layout.address = in.OptionalAddress();
    ReadChunkShape(in, axes, 4, layout);
  } else if (layout.kind == Kind::kChunked) {
    ReadIndexChoice(in, layout);
  }
  return layout;
}

}  // namespace tensormount::hdf5
