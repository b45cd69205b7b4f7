#include "formats/hdf5/arrays.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kChunkArray = "an array of chunks";

// Code that HDF5's fixed arrays and extensible arrays share. In both, each block holds the address of the array's
// header, and the elements of a large block are stored in separate pages.
struct ArrayBlocks {
  // Reads and checks one block. Every block starts with a signature, two bytes, and the address of the array's header.
  // `size` is the number of bytes that follow that address, not counting the checksum.
  Fields Read(uint64_t address, std::string_view signature, uint64_t size) const {
    Fields block = file.ReadChecked({address, 6 + file.address_size() + size}, signature, kChunkArray);
    block.Require(block.U8() == 0);
    block.Skip(1);
    block.Require(block.Address() == header);
    return block;
  }

  // Returns the number of pages that a block of `count` elements has, or 0 if the block holds the elements itself.
  uint64_t PagesFor(uint64_t count) const { return count > page_length ? DivideUp(count, page_length) : 0; }

  void VisitElements(Fields& in, Extent numbers) const {
    for (uint64_t number = numbers.offset; number < numbers.end(); ++number)
      visit(number, in.Part(element_size, kChunkArray));
  }

  // Visits the elements in a block's pages. `bitmap` marks the pages that were written. The caller must have read
  // `block` to its end. This function expects the block's checksum at block.offset(), and the pages after the checksum.
  void VisitPages(const Fields& block, Extent numbers, std::string_view bitmap, uint64_t first_bit) const {
    const uint64_t page_size = page_length * element_size + kChecksumSize;
    for (uint64_t page = 0; page < PagesFor(numbers.size); ++page) {
      const uint64_t bit = first_bit + page;
      if ((bitmap.at(bit / 8) & 0x80 >> bit % 8) == 0) continue;
      const Extent part = Extent{numbers.offset + page * page_length, page_length}.Overlap(numbers);
      const Extent stored{block.offset() + kChecksumSize + page * page_size, part.size * element_size};
      Fields elements = file.ReadChecked(stored, "", kChunkArray);
      VisitElements(elements, part);
    }
  }

  void SetPageBits(const Fields& in, uint8_t bits) {
    in.Require(bits < 32 && element_size > 0);
    page_length = uint64_t{1} << bits;
  }

  File& file;
  uint64_t header;
  const ElementVisitor& visit;
  uint64_t element_size = 0;
  uint64_t page_length = 0;
};

// Walks an HDF5 extensible array. The first few elements are in the index block. The rest are in data blocks, which are
// grouped into levels. Successive levels have 1 block of n elements, 1 of 2n, 2 of 2n, 2 of 4n, and so on.
// The index block points directly to the data blocks of the first few levels. For each later level, the index block
// points to a secondary block, which lists that level's data blocks.
class ExtensibleArray {
 public:
  explicit ExtensibleArray(const ArrayBlocks& blocks) : blocks_(blocks) {}

  void Walk() {
    File& file = blocks_.file;
    Fields header =
        file.ReadChecked({blocks_.header, 12 + 6 * file.length_size() + file.address_size()}, "EAHD", kChunkArray);
    header.Require(header.U8() == 0);
    header.Skip(1);
    blocks_.element_size = header.U8();
    const uint64_t number_bits = header.U8();
    const uint64_t own_elements = header.U8();
    first_length_ = header.U8();
    const uint64_t min_pointers = header.U8();
    blocks_.SetPageBits(header, header.U8());
    header.Require(std::has_single_bit(first_length_) && std::has_single_bit(min_pointers) && number_bits <= 48);
    const uint64_t own_levels = 2 * std::countr_zero(min_pointers);
    header.Require(own_levels + std::countr_zero(first_length_) <= number_bits);
    const uint64_t levels = 1 + number_bits - std::countr_zero(first_length_);
    offset_size_ = DivideUp(number_bits, 8);
    header.Skip(6 * file.length_size());  // Skip the array's statistics.
    const std::optional<uint64_t> address = header.OptionalAddress();
    if (!address) return;

    const uint64_t pointers = 2 * (min_pointers - 1) + levels - own_levels;
    Fields index = blocks_.Read(*address, "EAIB", own_elements * blocks_.element_size + pointers * file.address_size());
    blocks_.VisitElements(index, {0, own_elements});
    uint64_t first = own_elements;
    for (uint64_t number = 0; number < levels; ++number) {
      const Level level{first, uint64_t{1} << number / 2, first_length_ << (number + 1) / 2};
      if (number < own_levels) {
        index.Require(blocks_.PagesFor(level.length) == 0);
        VisitDataBlocks(index, level, "");
      } else if (const std::optional<uint64_t> secondary = index.OptionalAddress()) {
        VisitSecondaryBlock(*secondary, level);
      }
      first += level.blocks * level.length;
    }
  }

 private:
  struct Level {
    uint64_t first;  // The index of the level's first element.
    uint64_t blocks;
    uint64_t length;  // The number of elements in each block.
  };

  void VisitSecondaryBlock(uint64_t address, const Level& level) const {
    const uint64_t bitmap_size = level.blocks * DivideUp(blocks_.PagesFor(level.length), 8);
    Fields block =
        blocks_.Read(address, "EASB", offset_size_ + bitmap_size + level.blocks * blocks_.file.address_size());
    block.Skip(offset_size_);
    const std::string_view bitmap = block.Take(bitmap_size);
    VisitDataBlocks(block, level, bitmap);
  }

  void VisitDataBlocks(Fields& pointers, const Level& level, std::string_view bitmap) const {
    const uint64_t pages = blocks_.PagesFor(level.length);
    for (uint64_t number = 0; number < level.blocks; ++number) {
      const std::optional<uint64_t> address = pointers.OptionalAddress();
      if (!address) continue;
      const Extent numbers{level.first + number * level.length, level.length};
      Fields block =
          blocks_.Read(*address, "EADB", offset_size_ + (pages > 0 ? 0 : level.length * blocks_.element_size));
      block.Skip(offset_size_);
      if (pages > 0) {
        blocks_.VisitPages(block, numbers, bitmap, number * pages);
      } else {
        blocks_.VisitElements(block, numbers);
      }
    }
  }

  ArrayBlocks blocks_;
  uint64_t first_length_ = 0;
  uint64_t offset_size_ = 0;
};

}  // namespace

void ForEachInFixedArray(File& file, uint64_t header, const ElementVisitor& visit) {
  ArrayBlocks blocks{file, header, visit};
  Fields in = file.ReadChecked({header, 8 + file.length_size() + file.address_size()}, "FAHD", kChunkArray);
  in.Require(in.U8() == 0);
  in.Skip(1);
  blocks.element_size = in.U8();
  blocks.SetPageBits(in, in.U8());
  const uint64_t count = in.Length();
  in.Require(count < uint64_t{1} << 48);
  const std::optional<uint64_t> address = in.OptionalAddress();
  if (!address) return;
  const uint64_t pages = blocks.PagesFor(count);
  Fields block = blocks.Read(*address, "FADB", pages > 0 ? DivideUp(pages, 8) : count * blocks.element_size);
  if (pages == 0) return blocks.VisitElements(block, {0, count});
  const std::string_view bitmap = block.Take(block.remaining());
  blocks.VisitPages(block, {0, count}, bitmap, 0);
}

void ForEachInExtensibleArray(File& file, uint64_t header, const ElementVisitor& visit) {
  ExtensibleArray({file, header, visit}).Walk();
}

}  // namespace tensormount::hdf5
