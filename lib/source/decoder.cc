#include "source/decoder.h"

#include <fmt/core.h>
#include <isa-l.h>
#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_d_forceIgnoreChecksum.
#include <zstd.h>
#include <zstd_errors.h>

#include "base/handle.h"

namespace tensormount {
namespace {

// A saved position from which decompression can resume. ISA-L keeps all its state, including the window, in one struct,
// so a copy of the struct can be taken after any output byte. The input offset is saved too. It cannot be derived from
// the output position, because it depends on how the input was split between calls.
struct SeekPoint {
  uint64_t input_offset;
  inflate_state state;
};

class Inflater final : public Decoder {
 public:
  Inflater(const Compressed& stream, uint64_t input_offset, ByteSpan state, bool verify, const ReadOptions& options)
      : Decoder(stream, state.empty() ? input_offset : Load<uint64_t>(state.data()), options), verify_(verify) {
    if (state.size() == sizeof(SeekPoint)) {
      state_ = Load<SeekPoint>(state.data()).state;
    } else {
      StartMember();
    }
  }

  size_t Decode(MutableByteSpan out) override {
    state_.next_out = out.data();
    state_.avail_out = out.size();
    while (state_.avail_out > 0 && (state_.block_state != ISAL_BLOCK_FINISH || FindNextMember())) Step();
    return out.size() - state_.avail_out;
  }

  Resumption resumption() const override { return Resumption::kState; }
  Bytes State() const override {
    Buffer point(sizeof(SeekPoint));
    StoreAt<SeekPoint>(point.data(), {input_offset(), state_});
    return std::move(point).Share();
  }

 private:
  void StartMember() {
    isal_inflate_init(&state_);
    state_.crc_flag = codec() == Codec::kGzip ? ISAL_GZIP : codec() == Codec::kZlib ? ISAL_ZLIB : ISAL_DEFLATE;
    // ISA-L 2.30 misparses a gzip header that is split between calls, so buffer enough input for the whole header.
    if (codec() == Codec::kGzip) Input(68 * kKiB);
  }

  // A gzip file may be several gzip streams ("members") end to end. Starts the next member, or returns false if there
  // is none. Any other trailing data is ignored, as gzip itself does.
  bool FindNextMember() {
    if (codec() != Codec::kGzip || !AsText(Input(2)).starts_with("\x1f\x8b")) return false;
    const MutableByteSpan out(state_.next_out, state_.avail_out);
    StartMember();
    state_.next_out = out.data();
    state_.avail_out = out.size();
    return true;
  }

  void Step() {
    const ByteSpan in = Input();
    const uint32_t room = state_.avail_out;
    state_.next_in = const_cast<uint8_t*>(in.data());
    state_.avail_in = in.size();
    const int result = isal_inflate(&state_);
    if (result == ISAL_INCORRECT_CHECKSUM) {
      if (verify_) FailDamaged("its checksum does not match");
    } else if (result != ISAL_DECOMP_OK) {
      FailDamaged("it is not valid deflate data");
    }
    Consume(in.size() - state_.avail_in);  // Only after the checks: avail_in is meaningless after an error.
    if (in.empty() && state_.avail_out == room && state_.block_state != ISAL_BLOCK_FINISH) FailTruncated();
  }

  bool verify_;
  inflate_state state_{};
};

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder(const Compressed& stream, uint64_t input_offset, bool verify, const ReadOptions& options)
      : Decoder(stream, input_offset, options), context_(Allocated(ZSTD_createDCtx())) {
    if (!verify) ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_forceIgnoreChecksum, ZSTD_d_ignoreChecksum);
  }

  size_t Decode(MutableByteSpan out) override {
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    for (;;) {
      const ByteSpan in = Input();
      if (!in_frame_ && (in.empty() || to.pos >= std::min<size_t>(kMiB, to.size))) break;
      const size_t before = to.pos;
      ZSTD_inBuffer from{in.data(), in.size(), 0};
      in_frame_ = Require(ZSTD_decompressStream(context_.get(), &to, &from)) != 0;
      Consume(from.pos);
      // Keep going while the decoder makes progress, even if `out` is full. That way, a frame that ends exactly at the
      // end of `out` is seen to have ended.
      if (!in_frame_ || from.pos > 0 || to.pos > before) continue;
      if (to.pos == to.size) break;
      FailTruncated();
    }
    return to.pos;
  }

  Resumption resumption() const override { return in_frame_ ? Resumption::kImpossible : Resumption::kNothing; }

 private:
  size_t Require(size_t result) const {
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      Fail(kUnsupported, "needs a window of more than 128 MiB",
           "compress it without --long, or unpack it with `zstd -d --long=31`");
    }
    if (ZSTD_isError(result) != 0) FailDamaged(ZSTD_getErrorName(result));
    return result;
  }

  Handle<ZSTD_DCtx, ZSTD_freeDCtx> context_;
  bool in_frame_ = false;
};

}  // namespace

std::unique_ptr<Decoder> Decoder::Open(const Compressed& stream, uint64_t input_offset, ByteSpan state, bool verify,
                                       const ReadOptions& options) {
  if (stream.codec == Codec::kZstd) return std::make_unique<ZstdDecoder>(stream, input_offset, verify, options);
  return std::make_unique<Inflater>(stream, input_offset, state, verify, options);
}

Bytes Peek(const Compressed& stream, size_t size) {
  const auto decoder = Decoder::Open(stream, 0, {}, false, {});
  Buffer head(size);
  size_t filled = 0;
  for (size_t count = 1; count > 0 && filled < size; filled += count) {
    count = decoder->Decode(head.span().subspan(filled));
  }
  return std::move(head).ShareFirst(filled);
}

uint64_t Decoder::StateVersion() { return uint64_t{ISAL_VERSION} << 32 | sizeof(SeekPoint); }

ByteSpan Decoder::Input(size_t at_least) {
  const uint64_t left = stream_.input->size() - offset_;
  if (pending_.size() < std::min<uint64_t>(at_least, left)) {
    pending_ = stream_.input->Read({offset_, std::min(left, std::max(read_size_, at_least))}, options_);
    read_size_ = std::min(4 * read_size_, 256 * kKiB);
  }
  return pending_.span();
}

void Decoder::Consume(size_t size) {
  pending_ = pending_.Part({size, pending_.size() - size});
  offset_ += size;
}

void Decoder::Fail(ErrorKind kind, std::string_view cause, std::string_view remedy) const {
  throw Error(kind, stream_.input->name(), fmt::format("{} {}", stream_.what, cause), remedy);
}

void Decoder::FailDamaged(std::string_view cause) const {
  throw Error(kCorrupt, stream_.input->name(), fmt::format("{} is damaged: {}", stream_.what, cause), kFetchAgain);
}

void Decoder::FailTruncated() const { Fail(kMalformed, "ends too early", kFetchAgain); }

}  // namespace tensormount
