#include "formats/pytorch/blob.h"

#include "base/once.h"
#include "base/text.h"
#include "source/block_source.h"
#include "source/compose.h"

namespace tensormount::pickle {
namespace {

constexpr size_t kLongestEscape = 6;

// Decodes one byte from the start of `text`, and advances `text` past it. `text` must not be empty.
char DecodeNextByte(std::string_view& text, Blob::Encoding encoding) {
  const auto take = [&](size_t size, uint64_t byte) {
    text.remove_prefix(size);
    return static_cast<char>(byte);
  };
  const auto first = static_cast<uint8_t>(text[0]);
  if (encoding == Blob::Encoding::kLatin1)
    return first >= 0x80 && text.size() >= 2 ? take(2, (first & 3) << 6 | (text[1] & 0x3F)) : take(1, first);
  if (first != '\\' || text.size() < 2) return take(1, first);
  const bool is_python_2 = encoding == Blob::Encoding::kEscapedPython2;
  const size_t size = is_python_2 ? 4 : 6;
  if (text[1] == (is_python_2 ? 'x' : 'u') && text.size() >= size)
    return take(size, ParseWhole(text.substr(2, size - 2), 16).value_or(0));
  if (!is_python_2) return take(1, first);
  return take(2, text[1] == 'n' ? '\n' : text[1] == 'r' ? '\r' : text[1] == 't' ? '\t' : text[1]);
}

// Records where each 1 MiB block of decoded data starts in the encoded blob. One byte may be encoded as several
// characters, so finding the starts takes a pass over the whole blob.
struct BlobBlockIndex {
  static constexpr uint64_t kBlockSize = kMiB;

  BlobBlockIndex(const Blob& blob, const ReadOptions& options) {
    for (uint64_t offset = 0; offset < blob.stored->size();) {
      const Bytes window = blob.stored->Read(Extent{offset, kMiB}.Overlap({0, blob.stored->size()}), options);
      const size_t reserve = offset + window.size() < blob.stored->size() ? kLongestEscape : 0;
      std::string_view text = window.text();
      for (; text.size() > reserve; DecodeNextByte(text, blob.encoding)) {
        if (size++ % kBlockSize == 0) starts.push_back(offset + window.size() - text.size());
      }
      offset += window.size() - text.size();
    }
    starts.push_back(blob.stored->size());
  }

  uint64_t size = 0;
  std::vector<uint64_t> starts;
};

class EscapedBlobSource final : public Filter<BlockSource> {
 public:
  EscapedBlobSource(const Blob& blob, uint64_t size, std::optional<BlobBlockIndex> known, Runtime& runtime)
      : Filter(blob.stored, size, CachePolicy::kOnRequest, runtime), encoding_(blob.encoding) {
    if (known) block_index_.Get([&] { return *std::move(known); });
  }

  Key identity() const override { return MakeKey("spelled", input().identity(), static_cast<int>(encoding_), size()); }

 private:
  Block BlockAt(uint64_t offset) const override { return FixedBlockAt(offset, BlobBlockIndex::kBlockSize); }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const BlobBlockIndex& block_index = block_index_.Get([&] {
      return BlobBlockIndex({shared_input(), encoding_}, options);
    });
    if (block_index.size != size())
      throw Error(kCorrupt, name(), "an array has a size that does not match its shape", kExportAgain);
    const uint64_t start = block_index.starts[block.number];
    std::string bytes =
        Decoded(input().Read({start, block_index.starts[block.number + 1] - start}, options).text(), encoding_);
    if (bytes.size() != block.extent.size)
      throw Error(kCorrupt, name(), "an array's bytes are wrongly encoded", kFetchAgain);
    return Bytes(std::move(bytes));
  }

  Blob::Encoding encoding_;
  Once<BlobBlockIndex> block_index_;
};

// A pickle may represent bytes as a call, such as bytearray(x) or _codecs.encode(x). This function unwraps those calls
// and returns x. It also returns the encoding to use if x is a string.
std::pair<Value, Blob::Encoding> Unencoded(Value value) {
  if (value.callable().ends_with(".bytearray")) value = value[Value::kArguments][0];
  if (value.callable() == "_codecs.encode") return {value[Value::kArguments][0], Blob::Encoding::kLatin1};
  return {value, Blob::Encoding::kRaw};
}

bool IsEmptyBytes(const Value& value) {
  return (value.callable().ends_with(".bytes") || value.callable().ends_with(".bytearray")) &&
         value[Value::kArguments].size() == 0;
}

}  // namespace

std::string Decoded(std::string_view stored, Blob::Encoding encoding) {
  if (encoding == Blob::Encoding::kRaw || encoding == Blob::Encoding::kLongText) return std::string(stored);
  std::string bytes;
  bytes.reserve(stored.size());
  while (!stored.empty()) bytes += DecodeNextByte(stored, encoding);
  return bytes;
}

SourcePtr Decoded(const Blob& blob, std::optional<uint64_t> size, Runtime& runtime) {
  if (blob.encoding == Blob::Encoding::kRaw) return blob.stored;
  std::optional<BlobBlockIndex> known;
  if (!size) {
    known.emplace(blob, ReadOptions());
    size = known->size;
  }
  return std::make_shared<EscapedBlobSource>(blob, *size, std::move(known), runtime);
}

std::optional<Blob> BlobOf(const Value& value, const std::string& file) {
  const Value inner = Unencoded(value).first;
  if (inner.Is(Value::Kind::kBlob)) {
    Blob blob = inner.blob();
    return blob.encoding == Blob::Encoding::kLongText ? std::nullopt : std::optional(std::move(blob));
  }
  std::optional<std::string> bytes = BytesOf(value, kKiB);
  return bytes ? std::optional(Blob{Literal(*std::move(bytes), file)}) : std::nullopt;
}

std::optional<std::string> BytesOf(const Value& value, uint64_t most) {
  if (IsEmptyBytes(value)) return "";
  const auto [inner, encoding] = Unencoded(value);
  if (inner.Is(Value::Kind::kBytes) || inner.Is(Value::Kind::kText))
    return inner.text().size() <= most ? std::optional(Decoded(inner.text(), encoding)) : std::nullopt;
  if (!inner.Is(Value::Kind::kBlob)) return std::nullopt;
  const Blob blob = inner.blob();
  return blob.stored->size() <= most ? std::optional(Decoded(blob.stored->Head(most).text(), blob.encoding))
                                     : std::nullopt;
}

}  // namespace tensormount::pickle
