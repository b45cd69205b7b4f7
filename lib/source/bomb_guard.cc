#include "source/bomb_guard.h"

#include <fmt/core.h>

#include "source/compose.h"

namespace tensormount {
namespace {

constexpr uint64_t kStartSize = 16 * kMiB;
// How far a decompressed file may exceed the size that its header implies. This allows for padding, and for metadata
// after the last tensor.
constexpr uint64_t kUndeclaredTail = 32 * kMiB;
constexpr uint64_t kAlwaysBelievable = 8 * kGiB;

class PaddedStart final : public Source {
 public:
  explicit PaddedStart(Bytes start)
      : Source(kMaxSize / 2), start_(std::move(start)), padded_(Concat({Literal(start_), Zeros(size())})) {}

  std::string name() const override { return padded_->name(); }
  Key identity() const override { return padded_->identity(); }
  std::optional<Bytes> Map(Extent extent) const override {
    const std::shared_ptr<uint8_t> image = ZeroPages(extent.end());
    std::copy_n(start_.data(), std::min<uint64_t>(start_.size(), extent.end()), image.get());
    return Bytes(image, extent.end()).Part(extent);
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    padded_->Read(extent, out, options);
  }

  Bytes start_;
  SourcePtr padded_;
};

}  // namespace

void RefuseBomb(const Source& file, std::string_view what) {
  throw Error(kUnsupported, file.name(), fmt::format("{} expands like a decompression bomb", what),
              "if you trust it, unpack it first");
}

void BombGuard::Check(const Decoder& decoder, uint64_t size) {
  if (!IsBombLike(size, decoder.input_offset())) return;
  if (!declared_size_) declared_size_ = FindDeclaredSize();
  // Believe a huge declared size only if the input could expand that much at deflate's best ratio. zstd can beat that
  // ratio, so a stream of small zstd frames is exempt: decoding it costs only time. A single long zstd frame is not
  // exempt, because its output goes to a temporary file and could fill the disk.
  const bool is_believable = *declared_size_ <= kAlwaysBelievable ||
                             *declared_size_ / kBestDeflateRatio <= stream_.input->size() ||
                             (stream_.codec == Codec::kZstd && decoder.resumption() == Decoder::Resumption::kNothing);
  if (!is_believable || size > *declared_size_ + kUndeclaredTail) RefuseBomb(*stream_.input, stream_.what);
}

uint64_t BombGuard::FindDeclaredSize() const {
  try {
    return read_declared_size_ ? read_declared_size_(std::make_shared<PaddedStart>(Peek(stream_, kStartSize))) : 0;
  } catch (const Error& failure) {
    failure.RethrowUnless(kBadContent);
    return 0;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

}  // namespace tensormount
