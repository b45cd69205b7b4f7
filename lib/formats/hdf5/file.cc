#include "formats/hdf5/file.h"

#include "formats/hdf5/checksums.h"

namespace tensormount::hdf5 {

std::optional<uint64_t> FindSuperblock(const Source& file) {
  for (uint64_t at = 0; Extent{at, kMagic.size()}.FitsIn(file.size()); at = std::max<uint64_t>(512, 2 * at)) {
    if (file.Read({at, kMagic.size()}).text() == kMagic) return at;
  }
  return std::nullopt;
}

File::File(const SourcePtr& file, bool verify)
    : in_(file),
      verify_(verify),
      addressing_{file->name(), FindSuperblock(*file).value_or(0)},
      budget_(8 * std::min(file->size(), 63 * kMiB) + 8 * kMiB) {
  ReadSuperblock();
  if (end_ > file->size()) in_.FailAt(file->size(), "the file is shorter than it says", kFetchAgain);
}

void File::ReadSuperblock() {
  constexpr std::string_view kWhat = "the superblock";
  constexpr uint8_t kIsOpenForWriting = 1;
  const uint64_t start = addressing_.base;
  Fields head = Read({start, 16}, kMagic, kWhat);
  const uint8_t version = head.U8();
  const bool is_old = version < 2;
  if (is_old) head.Skip(4);
  addressing_.address_size = head.U8();
  addressing_.length_size = head.U8();
  if (version > 3 || address_size() > 8 || length_size() > 8)
    in_.FailAt(start, "it uses a newer or unusual layout of HDF5", "rewrite it with h5repack", kUnsupported);

  const uint64_t addresses_at = is_old ? 24 + 4 * version : 12;
  Fields fields = is_old ? Read({start, addresses_at + 5 * address_size() + length_size()}, kMagic, kWhat)
                         : ReadChecked({start, addresses_at + 4 * address_size()}, kMagic, kWhat);
  if (version == 3 && (head.U8() & kIsOpenForWriting) != 0)
    in_.FailAt(start, "it is still being written, or its writer did not close it",
               "wait for the writer, or if that has ended, run `h5clear -s` on a copy", kUnsupported);
  fields.Skip(addresses_at - kMagic.size());
  // A user block (arbitrary data before the superblock) can be added or removed without updating the recorded base and
  // end addresses. So use only their difference, which is the length of the HDF5 data.
  const uint64_t recorded_base = fields.Number(address_size());
  fields.Skip(address_size());
  const uint64_t recorded_end = fields.Number(address_size());
  fields.Require(recorded_base <= recorded_end);
  end_ = Add(start, recorded_end - recorded_base).value_or(kMaxSize);
  if (is_old && fields.OptionalAddress())
    in_.FailAt(start, "it is one part of an HDF5 file that is split into several", "join them with h5repack",
               kUnsupported);
  if (is_old) fields.Skip(length_size());
  root_ = fields.Address();
}

Fields File::Read(Extent extent, std::string_view signature, std::string_view what) {
  in_.Seek(extent.offset);
  in_.RequireRoom(extent.size, 1, what);
  Charge(extent.size);
  Fields fields(Bytes(std::string(in_.Take(extent.size, what))), extent.offset, what, addressing_);
  if (fields.Take(signature.size()) != signature)
    in_.FailAt(extent.offset, std::string(what) + " is not where it should be", kFetchAgain);
  return fields;
}

Fields File::ReadChecked(Extent extent, std::string_view signature, std::string_view what) {
  Fields fields = Read(extent, signature, what);
  const auto checksum = in_.Read<uint32_t>(what);
  in_.Seek(extent.offset);
  RequireChecksum(AsBytes(in_.Take(extent.size, what)), checksum, extent.offset, what);
  return fields;
}

void File::CheckInPlace(Extent extent, uint64_t checksum_at, std::string_view what) {
  in_.Seek(extent.offset);
  std::string bytes(in_.Take(extent.size, what));
  const auto checksum = Load<uint32_t>(&bytes.at(checksum_at));
  StoreAt<uint32_t>(&bytes[checksum_at], 0);
  RequireChecksum(AsBytes(bytes), checksum, extent.offset, what);
}

void File::RequireChecksum(ByteSpan bytes, uint32_t checksum, uint64_t offset, std::string_view what) const {
  if (verify_ && Lookup3(bytes) != checksum)
    in_.FailAt(offset, std::string(what) + " fails its checksum", kFetchAgain, kCorrupt);
}

void File::Charge(uint64_t bytes) {
  constexpr uint64_t kCostOfAStep = 16;
  if (bytes >= budget_)
    in_.FailAt(in_.offset(), "its groups are too large, or link to the same objects too many times",
               "save the weights alone", kUnsupported);
  budget_ -= std::min(budget_, bytes + kCostOfAStep);
}

}  // namespace tensormount::hdf5
