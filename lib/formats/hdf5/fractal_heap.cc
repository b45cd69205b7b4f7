#include "formats/hdf5/fractal_heap.h"

#include "formats/hdf5/btrees.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kHeapBlock = "a block of a heap";

}  // namespace

FractalHeap::FractalHeap(File& file, uint64_t address) : file_(file), address_(address) {
  constexpr std::string_view kWhat = "a heap";
  const Extent extent{address, 22 + 12 * file.length_size() + 3 * file.address_size()};
  Fields header = file.Read(extent, "FRHP", kWhat);
  header.Require(header.U8() == 0);
  header.Skip(2);
  if (header.U16() != 0)
    throw FormatError(file.source()->name(), address, "a group's links are compressed", "rewrite it with h5repack",
                      kUnsupported);
  file.ReadChecked(extent, "FRHP", kWhat);
  has_checksums_ = (header.U8() & 2) != 0;
  const uint64_t largest_object = header.U32();
  header.Skip(file.length_size());
  const std::optional<uint64_t> huge_objects = header.OptionalAddress();
  header.Skip(9 * file.length_size() + file.address_size());  // Skip the free-space fields and the statistics.
  width_ = header.U16();
  first_size_ = header.Length();
  largest_direct_size_ = header.Length();
  const uint64_t offset_bits = header.U16();
  header.Skip(2);
  const std::optional<uint64_t> root = header.OptionalAddress();
  const uint64_t rows = header.U16();
  header.Require(std::has_single_bit(width_) && std::has_single_bit(first_size_) &&
                 first_size_ <= largest_direct_size_ && largest_direct_size_ <= kGiB &&
                 rows + std::bit_width(width_ * first_size_) < 64);
  offset_size_ = DivideUp(offset_bits, 8);
  length_size_ = BytesToHold(std::min(largest_direct_size_ - 1, largest_object));

  if (huge_objects) ReadHugeObjects(*huge_objects);
  if (root && rows == 0) ReadDirectBlock({*root, first_size_}, 0);
  if (root && rows > 0) ReadIndirectBlock(*root, rows, 0);
}

// Checks the version, heap address and offset at the start of a heap block. Returns the rest of the block.
Fields FractalHeap::RequireBlockStart(Fields block, uint64_t heap_offset) const {
  block.Require(block.U8() == 0 && block.Address() == address_ && block.Number(offset_size_) == heap_offset);
  return block;
}

void FractalHeap::ReadDirectBlock(Extent extent, uint64_t heap_offset) {
  // Keep the block's signature in `whole`, because the offsets of heap objects count from the very start of the block.
  const Fields whole = file_.Read(extent, "", kHeapBlock);
  Fields head = whole;
  head.Require(head.Take(4) == "FHDB");
  head = RequireBlockStart(head, heap_offset);
  head.Require(head.remaining() >= kChecksumSize);
  if (has_checksums_) file_.CheckInPlace(extent, head.offset() - extent.offset, kHeapBlock);
  blocks_.emplace(heap_offset, whole);
}

void FractalHeap::ReadIndirectBlock(uint64_t address, uint64_t rows, uint64_t heap_offset) {
  const uint64_t table_size = 5 + offset_size_ + (1 + rows * width_) * file_.address_size();
  Fields table = RequireBlockStart(file_.ReadChecked({address, table_size}, "FHIB", kHeapBlock), heap_offset);
  for (uint64_t row = 0; row < rows; ++row) {
    const uint64_t size = row == 0 ? first_size_ : first_size_ << (row - 1);
    for (uint64_t column = 0; column < width_; ++column, heap_offset += size) {
      const std::optional<uint64_t> child = table.OptionalAddress();
      if (!child) continue;
      if (size <= largest_direct_size_) {
        ReadDirectBlock({*child, size}, heap_offset);
      } else {
        ReadIndirectBlock(*child, std::bit_width(size / (width_ * first_size_)), heap_offset);
      }
    }
  }
}

void FractalHeap::ReadHugeObjects(uint64_t tree) {
  ForEachRecord(file_, tree, RecordType::kHugeObject, [&](Fields record) {
    const Extent object{record.Address(), record.Length()};
    huge_[record.Length()] = object;
  });
}

Fields FractalHeap::Get(Fields id, std::string_view what) {
  enum : uint8_t { kInBlock, kHuge, kInId };
  const uint8_t first = id.U8();
  const int kind = first >> 4;
  if (kind == kInId) return id.Part((first & 0xF) + 1, what);
  if (kind == kHuge) {
    const auto object = huge_.find(id.Number(id.remaining()));
    id.Require(object != huge_.end());
    return file_.Read(object->second, "", what);
  }
  const uint64_t offset = id.Number(offset_size_);
  const uint64_t size = id.Number(length_size_);
  const auto after = blocks_.upper_bound(offset);
  id.Require(kind == kInBlock && after != blocks_.begin());
  auto [block_offset, block] = *std::prev(after);
  block.Skip(offset - block_offset);
  file_.Charge(size);
  return block.Part(size, what);
}

}  // namespace tensormount::hdf5
