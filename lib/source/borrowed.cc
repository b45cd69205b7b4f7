#include "source/borrowed.h"

namespace tensormount {
namespace {

class BorrowedMemory final : public Source {
 public:
  explicit BorrowedMemory(ByteSpan memory) : Source(memory.size()), memory_(memory) {}

  std::string name() const override { return "(memory)"; }
  Key identity() const override { return identity_; }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    Buffer copy(extent.size);
    Fill(extent.offset, {copy.data(), extent.size}, options);
    out.push_back(std::move(copy).Share());
  }
  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& /*options*/) const override {
    std::ranges::copy(memory_.subspan(offset, into.size()), into.begin());
  }

  const ByteSpan memory_;
  const Key identity_ = UniqueKey();
};

}  // namespace

SourcePtr Borrowed(ByteSpan memory) { return std::make_shared<BorrowedMemory>(memory); }

}  // namespace tensormount
