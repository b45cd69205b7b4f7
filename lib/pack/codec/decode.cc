#include <isa-l/igzip_lib.h>

#include "pack/codec/codec.h"
#include "pack/codec/fast.h"
#include "pack/codec/narrow.h"
#include "pack/codec/zstd_frame.h"

namespace tensormount::pack {
namespace {

bool Unpack(ByteSpan stored, Coding coding, MutableByteSpan into) {
  if (coding == Coding::Zstd) return Unzstd(stored, into);
  if (coding == Coding::Narrow) return DecodeNarrow(stored, into);
  if (coding != Coding::Deflate) return false;
  const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->next_in = const_cast<uint8_t*>(stored.data());
  state->avail_in = stored.size();
  state->next_out = into.data();
  state->avail_out = into.size();
  return isal_inflate_stateless(state.get()) == ISAL_DECOMP_OK && state->avail_out == 0;
}

bool UnpackPlanes(ByteSpan stored, Encoding encoding, MutableByteSpan into) {
  const size_t width = encoding.layout.width;
  const size_t count = into.size() / width;
  if (stored.size() < width * sizeof(uint32_t)) return false;
  const Buffer workspace(into.size());
  std::array<const uint8_t*, 8> planes{};
  ByteSpan rest = stored.subspan(width * sizeof(uint32_t));
  for (size_t k = 0; k < width; ++k) {
    const size_t size = Load<uint32_t>(&stored[k * sizeof(uint32_t)]);
    if (size > rest.size()) return false;
    const MutableByteSpan plane = workspace.span().subspan(k * count, count);
    planes[k] = size == count ? rest.data() : plane.data();
    if (size != count && size == 1) std::ranges::fill(plane, rest.front());
    if (size != count && size != 1 && !Unpack(rest.first(size), encoding.coding, plane)) return false;
    rest = rest.subspan(size);
  }
  MergePlanes(planes, count, encoding.layout, into.data());
  return rest.empty();
}

}  // namespace

std::optional<Bytes> Decode(const Bytes& stored, Encoding encoding, size_t size, std::optional<uint64_t> fast_hash,
                            uint8_t* destination) {
  const size_t width = encoding.layout.width;
  if (!encoding.layout.Divides(size)) return std::nullopt;
  if (encoding.coding == Coding::Stored && width == 1) {
    return stored.size() == size ? std::optional(stored) : std::nullopt;
  }
  Buffer out(size, destination);
  bool is_decoded = false;
  if (encoding.coding == Coding::Fast) {
    const FastChunk chunk{[&](Extent part) { return stored.Part(part); }, stored.size(), size, encoding.layout,
                          fast_hash};
    is_decoded = chunk.Decode({0, size}, out.data());
  } else {
    is_decoded = width == 1 ? Unpack(stored.span(), encoding.coding, out.span())
                            : UnpackPlanes(stored.span(), encoding, out.span());
  }
  return is_decoded ? std::optional(std::move(out).Share()) : std::nullopt;
}

}  // namespace tensormount::pack
