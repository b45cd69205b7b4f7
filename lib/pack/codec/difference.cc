#include "pack/codec/difference.h"

#include <utility>

#include "pack/codec/cascade.h"
#include "pack/codec/entropy.h"
#include "pack/codec/planes.h"
#include "pack/codec/subtract.h"

namespace tensormount::pack {
namespace {

enum class Tag : uint8_t { kRaw, kConstant, kZstd, kMasked, kCascade };
constexpr int kMostMasks = 4;
constexpr size_t kNumbersSize = 5;

constexpr double kWorthwhileString = 0.985;  // A sample of noise gives 0.994.

// A Huffman code spends a whole bit on each zero, and as much on one in a run, such as a row that was never trained.
bool IsSparse(ByteSpan bytes, ByteSpan sample) {
  if (std::ranges::count(sample, 0) > std::ssize(sample) * 5 / 8) return true;
  constexpr size_t kStride = 256;
  size_t in_runs = 0;
  for (size_t at = 0; at + 16 <= bytes.size(); at += kStride) {
    if ((Load<uint64_t>(&bytes[at]) | Load<uint64_t>(&bytes[at + 8])) == 0) in_runs += kStride;
  }
  return in_runs > bytes.size() / 16;
}

// Appends strings to a buffer that has room for them: none grows by more than its tag.
class StringWriter {
 public:
  StringWriter(uint8_t* out, Goal goal) : out_(out), goal_(goal) {}
  uint8_t* end() const { return out_; }

  void Write(const Bytes& bytes, int masks_left = kMostMasks) {
    constexpr size_t kLeastToCode = 32;
    if (!bytes.empty() && IsConstant(bytes.span())) return Put(Tag::kConstant, bytes.span().first(1));
    if (bytes.size() >= kLeastToCode) {
      const Bytes sample = SampleOf(bytes, 4 * kKiB);
      if (masks_left > 0 && IsSparse(bytes.span(), sample.span()) && WriteMasked(bytes, masks_left)) return;
      if (Entropy(sample.span()) < kWorthwhileString && (WriteCascade(bytes) || WriteZstd(bytes.span()))) return;
    }
    Put(Tag::kRaw, bytes.span());
  }

 private:
  void Put(Tag tag, ByteSpan content) {
    *out_++ = static_cast<uint8_t>(tag);
    out_ = std::ranges::copy(content, out_).out;
  }

  bool WriteMasked(const Bytes& bytes, int masks_left) {
    Buffer bits(DivideUp(bytes.size(), 8));
    Buffer kept(bytes.size() + kSlack);
    const size_t count = BestLoops().mask(bytes.data(), bytes.size(), bits.data(), kept.data());
    if (bits.size() + count + 2 > bytes.size()) return false;
    Put(Tag::kMasked, {});
    Write(std::move(bits).Share(), masks_left - 1);
    Write(std::move(kept).Share().Part({0, count}), 0);
    return true;
  }

  bool WriteCascade(const Bytes& bytes) {
    constexpr double kAllowance = 0.03;
    if (goal_ != Goal::kFast) return false;
    const CascadeChoice choice = ChooseCascade(SampleOf(bytes, 8 * kKiB, 32).span());
    if (choice.share > choice.huffman_share + kAllowance) return false;
    MutableByteSpan room(out_ + 1, bytes.size());
    if (!WriteCode(choice.code, room) || !WriteCoded(choice.code, bytes.span(), room)) return false;
    Put(Tag::kCascade, {});
    out_ = room.data();
    return true;
  }

  bool WriteZstd(ByteSpan bytes) {
    const MutableByteSpan room(out_ + 1 + sizeof(uint32_t), bytes.size() - sizeof(uint32_t));
    const size_t size = Zstd(bytes, Effort::kEntropyOnly, room);
    if (size == room.size()) return false;
    Put(Tag::kZstd, {});
    StoreAt<uint32_t>(out_, size);
    out_ = room.data() + size;
    return true;
  }

  uint8_t* out_;
  const Goal goal_;
};

class StringReader {
 public:
  explicit StringReader(ByteSpan stored) : rest_(stored) {}
  bool is_at_end() const { return rest_.empty(); }

  // False if the next string is malformed.
  bool Read(MutableByteSpan into, int masks_left = kMostMasks) {
    const uint8_t* tag = TakeFront(rest_, 1);
    if (tag == nullptr) return false;
    switch (static_cast<Tag>(*tag)) {
      case Tag::kRaw:
        return ReadRaw(into);
      case Tag::kConstant:
        return ReadConstant(into);
      case Tag::kZstd:
        return ReadZstd(into);
      case Tag::kMasked:
        return masks_left > 0 && ReadMasked(into, masks_left - 1);
      case Tag::kCascade:
        return ReadCascade(into);
    }
    return false;
  }

 private:
  bool ReadRaw(MutableByteSpan into) {
    const uint8_t* bytes = TakeFront(rest_, into.size());
    if (bytes != nullptr) std::copy_n(bytes, into.size(), into.data());
    return bytes != nullptr;
  }

  bool ReadConstant(MutableByteSpan into) {
    const uint8_t* byte = TakeFront(rest_, 1);
    if (byte != nullptr) std::ranges::fill(into, *byte);
    return byte != nullptr;
  }

  bool ReadZstd(MutableByteSpan into) {
    const uint8_t* size = TakeFront(rest_, sizeof(uint32_t));
    const uint8_t* frame = size != nullptr ? TakeFront(rest_, Load<uint32_t>(size)) : nullptr;
    return frame != nullptr && Unzstd({frame, Load<uint32_t>(size)}, into);
  }

  bool ReadCascade(MutableByteSpan into) {
    const std::optional<Cascade> code = ReadCode(rest_);
    return code && ReadCoded(*code, rest_, into);
  }

  bool ReadMasked(MutableByteSpan into, int masks_left) {
    const size_t bits_size = DivideUp(into.size(), 8);
    const Buffer room(bits_size + into.size() + kSlack);
    if (!Read(room.span().first(bits_size), masks_left)) return false;
    const size_t count = BestLoops().count_bits(room.data(), bits_size);
    if (count > into.size() || !Read(room.span().subspan(bits_size, count), masks_left)) return false;
    BestLoops().unmask(room.data(), room.data() + bits_size, into.size(), into.data());
    return true;
  }

  ByteSpan rest_;
};

// A strip at a time, so that the three steps meet in the processor's cache.
void Restore(GroupedPlanes groups, ByteSpan keys, ByteSpan reference, Numbers numbers, uint8_t* out) {
  std::array<uint8_t, 8 * kKiB> strip;
  for (size_t first = 0; first < keys.size(); first += strip.size() / numbers.width) {
    const size_t count = std::min(strip.size() / numbers.width, keys.size() - first);
    BestLoops().ungroup(groups, &keys[first], count, strip.data());
    std::array<const uint8_t*, 8> planes{};
    for (size_t k = 0; k < numbers.width; ++k) planes[k] = &strip[k * count];
    const size_t offset = first * numbers.width;
    MergePlanes(planes, count, {numbers.width}, out + offset);
    AddInPlace({out + offset, count * numbers.width}, &reference[offset], numbers);
  }
}

}  // namespace

Bytes EncodeDifference(ByteSpan bytes, ByteSpan reference, const DType* dtype, Goal goal) {
  const Numbers numbers = Fitted(Numbers::Of(dtype, bytes.size()), bytes, reference);
  const Buffer keys(bytes.size() / numbers.width);
  const std::array<size_t, kGroups> counts = AssignGroups(reference, numbers, keys.data());
  const Buffer grouped(bytes.size() + kGroups * kSlack);
  GroupStarts starts{grouped.data()};
  for (size_t key = 1; key < kGroups; ++key) starts[key] = starts[key - 1] + counts[key - 1] * numbers.width + kSlack;
  Buffer buffer(bytes.size());
  uint8_t* const steps = buffer.data();
  Subtract(bytes, reference.data(), numbers, steps);
  BestLoops().group(steps, keys.data(), keys.size(), numbers.width, starts);

  Buffer out(kNumbersSize + bytes.size() + kGroups * numbers.width);
  std::ranges::copy(std::array{numbers.width, numbers.mantissa_bits, numbers.zero_bits}, out.data());
  StoreAt<uint16_t>(out.data() + 3, numbers.top_exponent);
  StringWriter writer(out.data() + kNumbersSize, goal);
  const Bytes planes = std::move(buffer).Share();  // The steps are no longer needed.
  for (size_t key = 0; key < kGroups; ++key) {
    const size_t count = counts[key];
    if (count == 0) continue;
    SplitPlanes(starts[key], count, {numbers.width}, steps);
    for (size_t k = 0; k < numbers.width; ++k) writer.Write(planes.Part({k * count, count}));
  }
  const size_t size = writer.end() - out.data();
  return std::move(out).Share().Part({0, size});
}

std::optional<Bytes> DecodeDifference(ByteSpan stored, ByteSpan reference, uint8_t* lent) {
  if (stored.size() < kNumbersSize) return std::nullopt;
  const Numbers numbers{stored[0], stored[1], stored[2], Load<uint16_t>(&stored[3])};
  if (!numbers.is_valid() || reference.size() % numbers.width != 0) return std::nullopt;

  const Buffer keys(reference.size() / numbers.width);
  const std::array<size_t, kGroups> counts = AssignGroups(reference, numbers, keys.data());
  GroupedPlanes groups{numbers.width, keys.size() + kSlack};
  const Buffer planes(groups.stride * numbers.width);
  StringReader reader(stored.subspan(kNumbersSize));
  for (size_t key = 0, start = 0; key < kGroups; start += counts[key++]) {
    groups.next[key] = planes.data() + start;
    for (size_t k = 0; k < numbers.width && counts[key] > 0; ++k) {
      if (!reader.Read(planes.span().subspan(k * groups.stride + start, counts[key]))) return std::nullopt;
    }
  }
  if (!reader.is_at_end()) return std::nullopt;
  Buffer out(reference.size(), lent);
  Restore(groups, keys.span(), reference, numbers, out.data());
  return std::move(out).Share();
}

}  // namespace tensormount::pack
