#include "formats/hdf5/filters.h"

#include <fmt/core.h>

#include "formats/hdf5/checksums.h"
#include "source/compose.h"
#include "source/decoder.h"

namespace tensormount::hdf5 {
namespace {

constexpr uint64_t kFletcherSize = 4;

bool IsCompression(const Pipeline::Step& step) {
  return step.id == Pipeline::Id::kDeflate || step.id == Pipeline::Id::kLzf;
}

std::string FilterName(int id) {
  constexpr std::pair<int, const char*> kNames[] = {{4, "SZIP"},    {5, "N-bit"},     {6, "scale-offset"},
                                                    {307, "bzip2"}, {32001, "Blosc"}, {32004, "LZ4"},
                                                    {32013, "ZFP"}, {32015, "zstd"},  {32026, "Blosc2"}};
  const auto* known = std::ranges::find(kNames, id, &std::pair<int, const char*>::first);
  return known != std::end(kNames) ? known->second : std::to_string(id);
}

// Shuffled data has the first byte of every element, then the second bytes, and so on. Any leftover bytes stay at the
// end.
Bytes Unshuffle(const Bytes& shuffled, uint64_t width) {
  if (width <= 1 || shuffled.size() < width) return shuffled;
  const uint64_t count = shuffled.size() / width;
  Buffer plain(shuffled.size());
  const uint8_t* from = shuffled.data();
  uint8_t* to = plain.data();
  for (uint64_t element = 0; element < count; ++element) {
    for (uint64_t byte = 0; byte < width; ++byte) *to++ = from[byte * count + element];
  }
  std::ranges::copy(shuffled.span().subspan(count * width), to);
  return std::move(plain).Share();
}

// Decodes LZF, h5py's own compression: literal runs and copies of earlier output. Returns false unless `out` is filled
// exactly.
bool DecodeLzf(ByteSpan in, MutableByteSpan out) {
  constexpr size_t kLongCopy = 7;
  size_t filled = 0;
  for (size_t at = 0; at < in.size();) {
    const size_t low_bits = in[at] & 31;
    size_t length = in[at++] >> 5;
    if (length == 0) {
      length = low_bits + 1;
      if (length > in.size() - at || length > out.size() - filled) return false;
      std::memcpy(&out[filled], &in[at], length);
      at += length;
      filled += length;
      continue;
    }
    if (in.size() - at < (length == kLongCopy ? 2U : 1U)) return false;
    if (length == kLongCopy) length += in[at++];
    length += 2;
    const size_t distance = (low_bits << 8 | in[at++]) + 1;
    if (distance > filled || length > out.size() - filled) return false;
    for (; length > 0; --length, ++filled) out[filled] = out[filled - distance];
  }
  return filled == out.size();
}

// Undoes the filters of one chunk, one filter at a time.
struct ChunkDecoder {
  [[noreturn]] void Fail(std::string_view cause) const {
    throw Error(kCorrupt, file_name, fmt::format("{} {}", what, cause), kFetchAgain);
  }

  void RequireSize(bool is_right) const {
    if (!is_right) Fail("does not have the size of its shape");
  }

  Bytes StripChecksum(const Bytes& bytes) const {
    RequireSize(bytes.size() >= kFletcherSize);
    Bytes data = bytes.Part({0, bytes.size() - kFletcherSize});
    if (!verify) return data;
    const auto recorded = Load<uint32_t>(bytes.data() + data.size());
    const uint32_t found = Fletcher32(data.span());
    // HDF5 before 1.6.3 wrote the checksum with its bytes swapped, and HDF5 still accepts that.
    const uint32_t before_1_6_3 = (found & 0x00FF00FF) << 8 | (found >> 8 & 0x00FF00FF);
    if (recorded != found && recorded != before_1_6_3) Fail("fails its Fletcher-32 check");
    return data;
  }

  Bytes Expand(Pipeline::Id id, const Bytes& bytes, uint64_t size) const {
    // Reject a size that `bytes` could not expand to. Deflate's maximum ratio also bounds LZF, which compresses less.
    RequireSize(size / kBestDeflateRatio <= bytes.size());
    Buffer plain(size);
    if (id == Pipeline::Id::kDeflate) {
      Inflate(bytes, plain.span());
    } else if (!DecodeLzf(bytes.span(), plain.span())) {
      Fail("is damaged: it is not valid LZF data of its size");
    }
    return std::move(plain).Share();
  }

  void Inflate(const Bytes& bytes, MutableByteSpan out) const try {
    const auto decoder = Decoder::Open({Literal(bytes, file_name), Codec::kZlib, what}, 0, {}, verify, {});
    std::array<uint8_t, 1> surplus{};
    RequireSize(decoder->Decode(out) == out.size() && decoder->Decode(surplus) == 0);
  } catch (const Error& failure) {
    failure.RethrowUnless(kMalformed);
    Fail("is damaged: its deflate data ends too early");
  }

  std::string file_name;
  const std::string& what;
  bool verify;
};

}  // namespace

Pipeline Pipeline::Read(Fields in) {
  constexpr uint16_t kFirstPluginId = 256;
  const auto [version, count] = std::array{in.U8(), in.U8()};
  in.Require((version == 1 || version == 2) && count <= 32);
  if (version == 1) in.Skip(6);
  std::vector<Step> steps;
  while (steps.size() < count) {
    const uint16_t id = in.U16();
    const uint64_t name_size = version == 1 || id >= kFirstPluginId ? in.U16() : 0;
    in.Skip(2);  // Skip the flag that marks the filter as optional.
    const uint64_t settings_count = in.U16();
    in.Skip(name_size);
    Fields settings = in.Part(4 * RoundUp(settings_count, version == 1 ? 2 : 1), "a filter");
    steps.push_back({static_cast<Id>(id), static_cast<Id>(id) == Id::kShuffle ? settings.U32() : 0});
  }
  return Pipeline(std::move(steps));
}

bool Pipeline::has_checksum() const { return std::ranges::count(steps_, Id::kFletcher32, &Step::id) > 0; }

std::optional<std::string> Pipeline::WhyUnsupported() const {
  for (const Step& step : steps_) {
    if (!IsCompression(step) && step.id != Id::kShuffle && step.id != Id::kFletcher32)
      return "it needs the filter " + FilterName(static_cast<int>(step.id)) + ", which `h5repack -f NONE` removes";
  }
  // Decompression needs to know its output size. If a chunk was compressed twice, the size after the first compression
  // is unknown, because the file does not record it.
  if (std::ranges::count_if(steps_, IsCompression) > 1) return "it is compressed twice";
  return std::nullopt;
}

std::string Pipeline::Recipe() const {
  std::string recipe;
  for (const Step& step : steps_) recipe += fmt::format("{}:{} ", static_cast<int>(step.id), step.element_size);
  return recipe;
}

Pipeline Pipeline::Without(uint32_t skipped) const {
  std::vector<Step> steps;
  for (size_t index = 0; index < steps_.size(); ++index) {
    if ((skipped >> index & 1) == 0) steps.push_back(steps_[index]);
  }
  return Pipeline(std::move(steps));
}

Bytes Pipeline::Undo(const Source& stored, uint64_t size, const std::string& what, bool verify,
                     const ReadOptions& options) const {
  const ChunkDecoder decoder{stored.name(), what, verify};
  decoder.RequireSize(stored.size() <= 2 * size + 4 * kKiB);  // No filter expands its input this much.
  Bytes bytes = stored.Read({0, stored.size()}, options);
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (step->id == Id::kShuffle) bytes = Unshuffle(bytes, step->element_size);
    if (step->id == Id::kFletcher32) bytes = decoder.StripChecksum(bytes);
    if (!IsCompression(*step)) continue;
    const uint64_t checksums = std::ranges::count(step, steps_.rend(), Id::kFletcher32, &Step::id);
    bytes = decoder.Expand(step->id, bytes, size + checksums * kFletcherSize);
  }
  decoder.RequireSize(bytes.size() == size);
  return bytes;
}

}  // namespace tensormount::hdf5
