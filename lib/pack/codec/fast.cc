#include "pack/codec/fast.h"

#include <utility>

#include "base/hash.h"
#include "pack/codec/entropy.h"

namespace tensormount::pack {
namespace {

// A Coding::Fast chunk starts with an index that has one entry for each block. An entry holds the block's hash, and the
// offset at which the block's stored bytes end.
constexpr size_t kIndexEntrySize = sizeof(uint64_t) + sizeof(uint32_t);

size_t IndexSize(uint64_t size) { return DivideUp(size, kFastBlockSize) * kIndexEntrySize; }

// The seed depends on the chunk and the block number, so an intact block in the wrong place also fails its check.
uint64_t HashOfBlock(ByteSpan block, uint64_t chunk_hash, uint64_t number) {
  return FastHash(block, chunk_hash + number);
}

bool DecodeBlock(ByteSpan stored, std::span<const Cascade> codes, PlaneLayout layout, MutableByteSpan into) {
  const size_t count = into.size() / layout.width;
  alignas(64) std::array<uint8_t, kFastBlockSize> decoded;
  std::array<const uint8_t*, 8> planes{};
  for (size_t k = 0; k < layout.width; ++k) {
    if (codes[k].is_raw() && count <= stored.size()) {
      planes[k] = TakeFront(stored, count);
    } else {
      planes[k] = &decoded[k * count];
      if (!ReadCoded(codes[k], stored, std::span(decoded).subspan(k * count, count))) return false;
    }
  }
  MergePlanes(planes, count, layout, into.data());
  return stored.empty();
}

}  // namespace

FastChoice ChooseFast(const Bytes& bytes, PlaneLayout layout) {
  const Bytes sample = SampleOf(bytes, 32 * kKiB, 64);
  const size_t count = sample.size() / layout.width;
  const Buffer planes(sample.size());
  SplitPlanes(sample.data(), count, layout, planes.data());
  FastChoice choice{layout};
  for (size_t k = 0; k < layout.width; ++k) {
    const CascadeChoice plane = ChooseCascade(planes.span().subspan(k * count, count));
    choice.codes[k] = plane.code;
    choice.share += plane.share / layout.width;
    choice.huffman_share += plane.huffman_share / layout.width;
  }
  return choice;
}

std::optional<Bytes> EncodeFast(ByteSpan bytes, const FastChoice& choice, size_t max_bytes) {
  if (max_bytes < IndexSize(bytes.size())) return std::nullopt;
  const auto codes = std::span(choice.codes).first(choice.layout.width);
  Buffer out(max_bytes);
  MutableByteSpan room = out.span().subspan(IndexSize(bytes.size()));
  if (!std::ranges::all_of(codes, [&](const Cascade& code) { return WriteCode(code, room); })) return std::nullopt;

  const uint64_t chunk_hash = FastHash(bytes);
  alignas(64) std::array<uint8_t, kFastBlockSize> planes;
  for (size_t number = 0, at = 0; at < bytes.size(); ++number, at += kFastBlockSize) {
    const ByteSpan block = bytes.subspan(at, std::min(kFastBlockSize, bytes.size() - at));
    const size_t count = block.size() / codes.size();
    SplitPlanes(block.data(), count, choice.layout, planes.data());
    for (size_t k = 0; k < codes.size(); ++k) {
      if (!WriteCoded(codes[k], {&planes[k * count], count}, room)) return std::nullopt;
    }
    uint8_t* entry = out.data() + number * kIndexEntrySize;
    StoreAt<uint64_t>(entry, HashOfBlock(block, chunk_hash, number));
    StoreAt<uint32_t>(entry + sizeof(uint64_t), max_bytes - room.size());
  }
  return std::move(out).Share().Part({0, max_bytes - room.size()});
}

Extent FastChunk::BlocksOver(Extent part) const {
  const uint64_t start = part.offset / kFastBlockSize * kFastBlockSize;
  return {start, std::min(RoundUp(part.end(), kFastBlockSize), size) - start};
}

bool FastChunk::Decode(Extent blocks, uint8_t* out) const {
  if (!layout.Divides(size) || stored_size <= IndexSize(size)) return false;
  const Bytes head = read_stored({0, std::min(stored_size, IndexSize(size) + layout.width * Cascade::kMaxBytes)});
  ByteSpan after_index = head.span().subspan(IndexSize(size));
  std::array<Cascade, 8> codes;
  for (Cascade& code : std::span(codes).first(layout.width)) {
    const std::optional<Cascade> read = ReadCode(after_index);
    if (!read) return false;
    code = *read;
  }
  const auto entry = [&](uint64_t number) { return head.data() + number * kIndexEntrySize; };
  const auto start_of = [&](uint64_t number) -> uint64_t {
    return number == 0 ? head.size() - after_index.size() : Load<uint32_t>(entry(number - 1) + sizeof(uint64_t));
  };
  const uint64_t first = blocks.offset / kFastBlockSize;
  const uint64_t end = DivideUp(blocks.end(), kFastBlockSize);
  for (uint64_t number = first; number < end; ++number) {
    if (start_of(number) > start_of(number + 1)) return false;
  }
  if (start_of(end) > stored_size || (blocks.end() == size && start_of(end) != stored_size)) return false;

  const Bytes stored = read_stored({start_of(first), start_of(end) - start_of(first)});
  for (uint64_t number = first; number < end; ++number) {
    const ByteSpan own =
        stored.span().subspan(start_of(number) - start_of(first), start_of(number + 1) - start_of(number));
    const MutableByteSpan block(out + (number - first) * kFastBlockSize,
                                std::min(kFastBlockSize, size - number * kFastBlockSize));
    if (!DecodeBlock(own, codes, layout, block)) return false;
    if (fast_hash && HashOfBlock(block, *fast_hash, number) != Load<uint64_t>(entry(number))) return false;
  }
  return true;
}

}  // namespace tensormount::pack
