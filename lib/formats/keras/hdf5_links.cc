// HDF5's newer kind of group, which h5py turns one into when it gets a name outside ASCII.
#include "formats/keras/hdf5.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kLinks = "a group's links";

// Where many links are kept: rows of blocks, of which each row after the second has them twice as large.
struct FractalHeap {
  uint64_t width;
  uint64_t first_size;
  uint64_t largest_size;
  uint64_t root;
  uint64_t rows;  // 0 if the root is its only block.

  // None if it is behind a second level of blocks.
  std::optional<uint64_t> AddressOf(uint64_t offset, Cursor& in) const {
    constexpr uint64_t kTableStart = 17;
    if (rows == 0) return root + offset;
    for (uint64_t row = 0, size = first_size; row < rows && size > 0 && size <= std::min(largest_size, kGiB);
         size *= row++ == 0 ? 1 : 2) {
      if (offset / size < width) {
        in.Seek(root + kTableStart + 8 * (row * width + offset / size));
        return in.Read<uint64_t>(kLinks) + offset % size;
      }
      offset -= width * size;
    }
    return std::nullopt;
  }
};

}  // namespace

void File::ReadLink(Object& group) {
  const auto [version, flags] = in_.Read<std::array<uint8_t, 2>>(kLinks);
  const bool is_hard = (flags & 8) == 0 || in_.Read<uint8_t>(kLinks) == 0;
  in_.Skip(((flags & 4) != 0 ? 8 : 0) + ((flags & 16) != 0 ? 1 : 0), kLinks);  // Its place in time, and its encoding.
  uint64_t size = 0;
  std::memcpy(&size, in_.Take(1U << (flags & 3), kLinks).data(), 1U << (flags & 3));
  if (version != 1 || size > 64 * kKiB) in_.Fail("a link makes no sense", kFetchAgain);
  Charge(size);
  std::string name(in_.Take(size, kLinks));
  group.links.emplace_back(std::move(name), is_hard ? std::optional(Number()) : std::nullopt);
}

// Up to eight are messages of their own. More are in a heap, and a B-tree of the newer kind lists their places in it.
void File::ReadManyLinks(Object& group) {
  constexpr uint64_t kRecordSize = 11;
  constexpr uint64_t kNodeStart = 6;
  const auto [version, flags] = in_.Read<std::array<uint8_t, 2>>(kLinks);
  in_.Skip((flags & 1) != 0 ? 8 : 0, kLinks);
  const auto [heap_at, tree_at] = in_.Read<std::array<uint64_t, 2>>(kLinks);
  if (heap_at == UINT64_MAX) return;
  const auto short_number = [&] { return in_.Read<uint16_t>(kLinks); };
  Expect(heap_at, "FRHP");
  in_.Seek(heap_at + 110);
  FractalHeap heap{short_number(), Number(), Number()};
  const bool has_usual_offsets = short_number() == 32;
  in_.Skip(2, kLinks);
  heap.root = Number();
  heap.rows = short_number();
  Expect(tree_at, "BTHD");
  in_.Skip(2, kLinks);
  const bool has_usual_nodes = in_.Read<uint32_t>(kLinks) == 512 && short_number() == kRecordSize;
  const uint16_t depth = short_number();
  in_.Skip(2, kLinks);
  std::vector<std::pair<uint64_t, uint64_t>> nodes = {{Number(), short_number()}};  // With their counts of records.
  const auto give_up = [&] { group.objection = "it is a newer kind of group, with more links than are read"; };
  if (!has_usual_offsets || !has_usual_nodes || depth > 1) return give_up();

  for (size_t index = 0; index < nodes.size() && nodes[index].second > 0; ++index) {
    const auto [node, count] = nodes[index];
    const bool has_children = index == 0 && depth == 1;
    Expect(node, has_children ? "BTIN" : "BTLF");
    in_.Seek(node + kNodeStart + count * kRecordSize);
    for (uint64_t child = 0; has_children && child <= count; ++child)
      nodes.push_back({Number(), in_.Read<uint8_t>(kLinks)});
    for (uint64_t record = 0; record < count; ++record) {
      in_.Seek(node + kNodeStart + record * kRecordSize + 4);  // Past its name's hash.
      const std::optional<uint64_t> link =
          in_.Read<uint8_t>(kLinks) == 0 ? heap.AddressOf(in_.Read<uint32_t>(kLinks), in_) : std::nullopt;
      if (!link) return give_up();
      in_.Seek(*link);
      ReadLink(group);
    }
  }
}

}  // namespace tensormount::hdf5
