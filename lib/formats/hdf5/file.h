#pragma once

#include "formats/hdf5/fields.h"
#include "source/cursor.h"

// A reader of HDF5, to version 3 of its file format specification.
//
// libhdf5 would spare us this folder, and is not used for these reasons:
// - It trusts the file. Damaged ones have a long and continuing record of overrunning its buffers, and here that would
//   end a mount, or the program that loaded our library. A child process for it would be needed in both.
// - It runs under one global lock, and loads filter plugins and opens other files when a file tells it to.
// - Only the structures would be saved. Reading through a Source needs a file driver of our own, and decoding in
//   parallel, into the cache, needs our own filters.
// - Debian 12 has version 1.10, which cannot read all that the 2.0 in h5py writes.
namespace tensormount::hdf5 {

inline constexpr std::string_view kMagic = "\x89HDF\r\n\x1a\n";
inline constexpr uint64_t kChecksumSize = 4;

// Where the superblock is: at the start, or after a user block of 512 bytes or a larger power of two.
std::optional<uint64_t> FindSuperblock(const Source& file);

// Hands out the file's structures, within a limit for all together. For one thread.
class File {
 public:
  // Reads the superblock. Without `verify`, checksums are ignored.
  File(const SourcePtr& file, bool verify);
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const SourcePtr& source() const { return in_.source(); }
  uint64_t root() const { return root_; }
  uint64_t end() const { return end_; }
  uint64_t address_size() const { return addressing_.address_size; }
  uint64_t length_size() const { return addressing_.length_size; }

  // In each of these, the extent includes the signature, and the result starts after it. The signature may be empty.
  Fields Read(Extent extent, std::string_view signature, std::string_view what);
  // For a structure that is followed by its checksum.
  Fields ReadChecked(Extent extent, std::string_view signature, std::string_view what);
  // For one that has its checksum inside it, computed with zeros in that place.
  void CheckInPlace(Extent extent, uint64_t checksum_at, std::string_view what);

  // Links can lead to one object again and again, so all that is read counts towards one limit.
  void Charge(uint64_t bytes);

 private:
  void ReadSuperblock();
  void RequireChecksum(ByteSpan bytes, uint32_t checksum, uint64_t offset, std::string_view what) const;

  Cursor in_;
  bool verify_;
  Addressing addressing_;
  uint64_t root_ = 0;
  uint64_t end_ = 0;
  uint64_t budget_;
};

}  // namespace tensormount::hdf5
