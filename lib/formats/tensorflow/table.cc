#include "formats/tensorflow/table.h"

#include <snappy-c.h>

#include "base/hash.h"
#include "formats/protobuf.h"
#include "model/limits.h"
#include "source/compose.h"

namespace tensormount::tensorflow {
namespace {

constexpr uint64_t kFooterSize = 48;
constexpr uint64_t kTrailerSize = 5;
constexpr uint64_t kLargestTable = 512 * kMiB;
constexpr uint64_t kMaxBlocks = 200'000;

Extent ReadHandle(Cursor& in) { return {protobuf::ReadVarint(in), protobuf::ReadVarint(in)}; }

SourcePtr Unsnappy(std::string_view stored, const std::string& name) {
  size_t size = 0;
  // Validate first, so that a false size cannot cause a large allocation.
  if (snappy_validate_compressed_buffer(stored.data(), stored.size()) == SNAPPY_OK &&
      snappy_uncompressed_length(stored.data(), stored.size(), &size) == SNAPPY_OK) {
    RequireAtMost(size, kLargestTable, "bytes of index", name);
    std::string plain(size, '\0');
    if (snappy_uncompress(stored.data(), stored.size(), plain.data(), &size) == SNAPPY_OK)
      return Literal(std::move(plain), name);
  }
  throw Error(kMalformed, name, "a block of the index is not valid Snappy data", kFetchAgain);
}

// Verifies the block's CRC, and decompresses it if necessary.
SourcePtr ReadBlock(const SourcePtr& file, Extent block) {
  enum : uint8_t { kPlain, kSnappy };
  if (!block.FitsIn(file->size() - kFooterSize))
    throw Error(kMalformed, file->name(), "a block of the index is not where it should be", kFetchAgain);
  const Bytes bytes = file->Read({block.offset, block.size + kTrailerSize});
  if (Crc32c(bytes.span().first(block.size + 1)) != UnmaskCrc(Load<uint32_t>(bytes.data() + block.size + 1)))
    throw Error(kCorrupt, file->name(), "a block of the index fails its CRC-32C check", kFetchAgain);
  const uint8_t compression = bytes.data()[block.size];
  if (compression == kPlain) return Slice(file, block);
  if (compression == kSnappy) return Unsnappy(bytes.text().substr(0, block.size), file->name());
  throw Error(kUnsupported, file->name(), "its index is compressed with something other than Snappy",
              "save it again with TensorFlow");
}

// Calls `visit` with each key in a LevelDB block, and the extent of its value. Keys are prefix-compressed. The block
// ends with a list of restart points (the offsets of keys that are stored in full), which is not needed here.
void ForEachEntry(const SourcePtr& block, const std::function<void(const std::string&, Extent)>& visit) {
  constexpr std::string_view kWhat = "the index";
  Cursor in(block, block->size() - std::min<uint64_t>(block->size(), 4));
  const uint64_t list_size = 4 * (uint64_t{in.Read<uint32_t>(kWhat)} + 1);
  std::string key;
  for (in.Seek(0); in.remaining() > list_size;) {
    const uint64_t shared = protobuf::ReadVarint(in);
    const uint64_t own = protobuf::ReadVarint(in);
    const uint64_t value_size = protobuf::ReadVarint(in);
    if (shared > key.size()) in.Fail("a key of the index makes no sense", kFetchAgain);
    key.resize(shared);
    key += in.Take(own, kWhat);
    visit(key, in.Skip(value_size, kWhat));
  }
  if (in.remaining() != list_size) in.Fail("a block of the index makes no sense", kFetchAgain);
}

}  // namespace

bool EndsLikeTable(const Source& file) {
  return file.size() >= kFooterSize && file.Read({file.size() - 8, 8}).text() == "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
}

std::string_view StartOfFirstBlock(std::string_view head) {
  constexpr uint8_t kLongestInTag = 59;
  if (head.starts_with('\0')) return head;
  // Snappy data starts with the uncompressed size as a varint, then a literal's tag, and possibly the literal's length.
  const ByteSpan bytes = AsBytes(head);
  const size_t tag = std::ranges::find_if(bytes, [](uint8_t byte) { return byte < 0x80; }) - bytes.begin() + 1;
  if (tag > 5 || tag >= bytes.size() || (bytes[tag] & 3) != 0) return {};
  return head.substr(std::min(head.size(), tag + 1 + std::max(0, (bytes[tag] >> 2) - kLongestInTag)));
}

Table ReadTable(const SourcePtr& file) {
  const std::string name = file->name();
  if (!EndsLikeTable(*file))
    throw Error(kMalformed, name, "the index has lost its end, or has more after it",
                "copy it again from where it was saved");
  RequireAtMost(file->size(), kLargestTable, "bytes of index", name);
  Cursor in(file, file->size() - kFooterSize);
  ReadHandle(in);  // Skip the metaindex handle. It would locate Bloom filters, which checkpoints do not have.
  const SourcePtr handles = ReadBlock(file, ReadHandle(in));
  Cursor handles_in(handles);
  Table table;
  std::vector<SourcePtr> blocks;
  uint64_t reached = 0;
  uint64_t plain_bytes = 0;
  uint64_t key_bytes = 0;
  ForEachEntry(handles, [&](const std::string&, Extent handle) {
    handles_in.Seek(handle.offset);
    const Extent stored = ReadHandle(handles_in);
    if (stored.offset < reached) throw Error(kMalformed, name, "the blocks of the index overlap", kFetchAgain);
    reached = stored.end();
    const SourcePtr block = ReadBlock(file, stored);
    ForEachEntry(block, [&](const std::string& key, Extent value) {
      key_bytes += key.size();
      RequireAtMost(key_bytes, kLargestTable / 2, "bytes of names", name);
      RequireAtMost(table.values.size(), kMaxTensors, "tensors", name);
      table.values.insert_or_assign(table.values.end(), key, Extent{plain_bytes + value.offset, value.size});
    });
    // Keep each block's trailer (compression type and CRC), so that error messages give true file offsets. Errors
    // report offsets in `table.bytes`. With the trailers, those match the file as long as no block is compressed.
    blocks.insert(blocks.end(), {block, Slice(file, {stored.end(), kTrailerSize})});
    plain_bytes += block->size() + kTrailerSize;
    RequireAtMost(plain_bytes, kLargestTable, "bytes of index", name);
    RequireAtMost(blocks.size() / 2, kMaxBlocks, "blocks of index", name);
  });
  table.bytes = AsFile(Concat(std::move(blocks)), name, {});
  return table;
}

uint32_t UnmaskCrc(uint32_t masked) { return std::rotl(masked - 0xA282EAD8U, 15); }

}  // namespace tensormount::tensorflow
