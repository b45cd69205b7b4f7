#include "formats/tensorflow/table.h"

#include "base/hash.h"
#include "formats/protobuf.h"
#include "model/limits.h"

namespace tensormount::tensorflow {
namespace {

constexpr uint64_t kFooterSize = 48;
constexpr uint64_t kTrailerSize = 5;
constexpr uint64_t kLargestTable = 512 * kMiB;

Extent ReadHandle(Cursor& in) { return {protobuf::ReadVarint(in), protobuf::ReadVarint(in)}; }

void RequireSound(const Cursor& in, Extent block) {
  if (!block.FitsIn(in.source()->size() - kFooterSize) || block.size < 4)
    in.Fail("a block of the index is not where it should be", kFetchAgain);
  const Bytes bytes = in.source()->Read({block.offset, block.size + kTrailerSize});
  if (Crc32c(bytes.span().first(block.size + 1)) != UnmaskCrc(Load<uint32_t>(bytes.data() + block.size + 1)))
    throw Error(kCorrupt, in.source()->name(), "a block of the index fails its CRC-32C check", kFetchAgain);
  if (bytes.data()[block.size] != 0)
    in.FailAt(block.offset, "its index is compressed", "save it again with TensorFlow", kUnsupported);
}

// Each key shares its start with the one before. The block ends with a list of those that share nothing.
void ForEachEntry(const SourcePtr& file, Extent block, const std::function<void(const std::string&, Extent)>& visit) {
  constexpr std::string_view kWhat = "the index";
  Cursor in(file);
  RequireSound(in, block);
  in.Seek(block.end() - 4);
  const uint64_t list_size = 4 * (uint64_t{in.Read<uint32_t>(kWhat)} + 1);
  std::string key;
  for (in.Seek(block.offset); in.offset() + list_size < block.end();) {
    const uint64_t shared = protobuf::ReadVarint(in);
    const uint64_t own = protobuf::ReadVarint(in);
    const uint64_t value_size = protobuf::ReadVarint(in);
    if (shared > key.size()) in.Fail("a key of the index makes no sense", kFetchAgain);
    key.resize(shared);
    key += in.Take(own, kWhat);
    visit(key, in.Skip(value_size, kWhat));
  }
  if (in.offset() + list_size != block.end()) in.Fail("a block of the index makes no sense", kFetchAgain);
}

}  // namespace

bool EndsLikeTable(const Source& file) {
  return file.size() >= kFooterSize && file.Read({file.size() - 8, 8}).text() == "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
}

std::map<std::string, Extent> ReadTable(const SourcePtr& file) {
  const std::string name = file->name();
  if (!EndsLikeTable(*file))
    throw Error(kMalformed, name, "the index has lost its end, or has more after it",
                "copy it again from where it was saved");
  RequireAtMost(file->size(), kLargestTable, "bytes of index", name);
  Cursor in(file, file->size() - kFooterSize);
  ReadHandle(in);  // Of filters, which it has none of.
  std::map<std::string, Extent> entries;
  uint64_t reached = 0;
  uint64_t key_bytes = 0;
  ForEachEntry(file, ReadHandle(in), [&](const std::string&, Extent handle) {
    in.Seek(handle.offset);
    const Extent block = ReadHandle(in);
    if (block.offset < std::exchange(reached, block.end())) in.Fail("the blocks of the index overlap", kFetchAgain);
    ForEachEntry(file, block, [&](const std::string& key, Extent value) {
      RequireAtMost(key_bytes += key.size(), kLargestTable / 2, "bytes of names", name);
      RequireAtMost(entries.size(), kMostTensors, "tensors", name);
      entries.insert_or_assign(entries.end(), key, value);
    });
  });
  return entries;
}

uint32_t UnmaskCrc(uint32_t masked) { return std::rotl(masked - 0xA282EAD8U, 15); }

}  // namespace tensormount::tensorflow
