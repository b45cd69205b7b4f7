#pragma once

// A reader of HDF5, to version 3 of its file format specification.
//
// This folder does not use libhdf5, for these reasons:
// - libhdf5 trusts the file, and has a long and continuing record of buffer overruns on damaged input. A crash would
//   end a mount, or the program that loaded our library, so both would need a child process for it.
// - It runs under one global lock, and loads filter plugins and opens other files when a file tells it to.
// - It would replace only the parsing of structures. Reading through a Source would still need our own file driver, and
//   decoding in parallel into the cache would still need our own filters.
// - Debian 12 has version 1.10, which cannot read everything that h5py's version 2.0 writes.

#include "formats/hdf5/fields.h"
#include "source/cursor.h"

namespace tensormount::hdf5 {

inline constexpr std::string_view kMagic = "\x89HDF\r\n\x1a\n";
inline constexpr uint64_t kChecksumSize = 4;

// Where the superblock is: at the start, or after a user block of 512 bytes or a larger power of two.
std::optional<uint64_t> FindSuperblock(const Source& file);

// Reads the file's structures, with one limit on their total size. Not thread-safe.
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
  // Verifies a structure that contains its own checksum, which is computed with that field set to zero.
  void CheckInPlace(Extent extent, uint64_t checksum_at, std::string_view what);

  // Counts `bytes` against the limit on total reading, which is needed because links can reach one object many times.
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
