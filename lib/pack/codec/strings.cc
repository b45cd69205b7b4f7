#include "pack/codec/strings.h"

#include "pack/codec/cascade.h"
#include "pack/codec/entropy.h"
#include "pack/codec/select.h"
#include "pack/codec/zstd_frame.h"

namespace tensormount::pack {
namespace {

enum StringTag : uint8_t { kRawTag, kConstantTag, kZstdTag, kMaskedTag, kCascadeTag };

// A string is compressed only if a sample's entropy is below this fraction of 8 bits per byte. For comparison, a sample
// of random bytes measures 0.994.
constexpr double kWorthwhileString = 0.985;

// Whether the bytes are mostly zeros or have long runs of zeros. A delta looks like this if training left some rows
// unchanged. A bitmask of the non-zero bytes then beats Huffman coding, which spends at least one bit on every zero.
bool IsSparse(ByteSpan bytes, ByteSpan sample) {
  if (std::ranges::count(sample, 0) > std::ssize(sample) * 5 / 8) return true;
  constexpr size_t kStride = 256;
  size_t in_runs = 0;
  for (size_t at = 0; at + 16 <= bytes.size(); at += kStride) {
    if ((Load<uint64_t>(&bytes[at]) | Load<uint64_t>(&bytes[at + 8])) == 0) in_runs += kStride;
  }
  return in_runs > bytes.size() / 16;
}

}  // namespace

void StringWriter::Write(const Bytes& bytes, int masks_left) {
  constexpr size_t kMinToCode = 32;
  if (!bytes.empty() && IsConstant(bytes.span())) return Put(kConstantTag, bytes.span().first(1));
  if (bytes.size() >= kMinToCode) {
    const Bytes sample = SampleOf(bytes, 4 * kKiB);
    if (masks_left > 0 && IsSparse(bytes.span(), sample.span()) && WriteMasked(bytes, masks_left)) return;
    if (Entropy(sample.span()) < kWorthwhileString && (WriteCascade(bytes) || WriteZstd(bytes.span()))) return;
  }
  Put(kRawTag, bytes.span());
}

void StringWriter::Put(uint8_t tag, ByteSpan content) {
  *out_++ = tag;
  out_ = std::ranges::copy(content, out_).out;
}

bool StringWriter::WriteMasked(const Bytes& bytes, int masks_left) {
  Buffer bits(DivideUp(bytes.size(), 8));
  Buffer kept(bytes.size() + kSlack);
  const size_t count = BestLoops().mask(bytes.data(), bytes.size(), bits.data(), kept.data());
  if (bits.size() + count + 2 > bytes.size()) return false;
  Put(kMaskedTag, {});
  Write(std::move(bits).Share(), masks_left - 1);
  Write(std::move(kept).Share().Part({0, count}), 0);
  return true;
}

bool StringWriter::WriteCascade(const Bytes& bytes) {
  constexpr double kAllowance = 0.03;
  if (goal_ != Goal::kFast) return false;
  const CascadeChoice choice = ChooseCascade(SampleOf(bytes, 8 * kKiB, 32).span());
  if (choice.share > choice.huffman_share + kAllowance) return false;
  MutableByteSpan room(out_ + 1, bytes.size());
  if (!WriteCode(choice.code, room) || !WriteCoded(choice.code, bytes.span(), room)) return false;
  Put(kCascadeTag, {});
  out_ = room.data();
  return true;
}

bool StringWriter::WriteZstd(ByteSpan bytes) {
  const MutableByteSpan room(out_ + 1 + sizeof(uint32_t), bytes.size() - sizeof(uint32_t));
  const size_t size = Zstd(bytes, Effort::kEntropyOnly, room);
  if (size == room.size()) return false;
  Put(kZstdTag, {});
  StoreAt<uint32_t>(out_, size);
  out_ = room.data() + size;
  return true;
}

bool StringReader::Read(MutableByteSpan into, int masks_left) {
  const uint8_t* tag = TakeFront(rest_, 1);
  if (tag == nullptr) return false;
  switch (*tag) {
    case kRawTag:
      return ReadRaw(into);
    case kConstantTag:
      return ReadConstant(into);
    case kZstdTag:
      return ReadZstd(into);
    case kMaskedTag:
      return masks_left > 0 && ReadMasked(into, masks_left - 1);
    case kCascadeTag:
      return ReadCascade(into);
    default:
      return false;
  }
}

bool StringReader::ReadRaw(MutableByteSpan into) {
  const uint8_t* bytes = TakeFront(rest_, into.size());
  if (bytes != nullptr) std::copy_n(bytes, into.size(), into.data());
  return bytes != nullptr;
}

bool StringReader::ReadConstant(MutableByteSpan into) {
  const uint8_t* byte = TakeFront(rest_, 1);
  if (byte != nullptr) std::ranges::fill(into, *byte);
  return byte != nullptr;
}

bool StringReader::ReadZstd(MutableByteSpan into) {
  const uint8_t* size = TakeFront(rest_, sizeof(uint32_t));
  const uint8_t* frame = size != nullptr ? TakeFront(rest_, Load<uint32_t>(size)) : nullptr;
  return frame != nullptr && Unzstd({frame, Load<uint32_t>(size)}, into);
}

bool StringReader::ReadCascade(MutableByteSpan into) {
  const std::optional<Cascade> code = ReadCode(rest_);
  return code && ReadCoded(*code, rest_, into);
}

bool StringReader::ReadMasked(MutableByteSpan into, int masks_left) {
  const size_t bits_size = DivideUp(into.size(), 8);
  const Buffer room(bits_size + into.size() + kSlack);
  if (!Read(room.span().first(bits_size), masks_left)) return false;
  const size_t count = BestLoops().count_bits(room.data(), bits_size);
  if (count > into.size() || !Read(room.span().subspan(bits_size, count), masks_left)) return false;
  BestLoops().unmask(room.data(), room.data() + bits_size, into.size(), into.data());
  return true;
}

}  // namespace tensormount::pack
