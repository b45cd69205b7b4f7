#pragma once

// A reader of HDF5, to version 3 of its file format specification.
//
// This folder does not use libhdf5, for these reasons:
// - libhdf5 trusts the file, and has a long and continuing record of buffer overruns on damaged input. A crash would
//   end a mount, or the program that loaded our library. We would have to run libhdf5 in a child process.
// - libhdf5 runs under one global lock. An input file can also make it load filter plugins and open other files.
// - libhdf5 would replace only our parser. Reading through a Source would still need our own file driver, and
//   decoding in parallel into the cache would still need our own filters.
// - Debian 12 has version 1.10, which cannot read everything that h5py's version 2.0 writes.

#include "formats/hdf5/fields.h"
#include "source/cursor.h"

namespace tensormount::hdf5 {

inline constexpr std::string_view kMagic = "\x89HDF\r\n\x1a\n";
inline constexpr uint64_t kChecksumSize = 4;

// Returns the offset of the superblock. It is at 0, or at 512, 1024, 2048 and so on if the file starts with user data.
std::optional<uint64_t> FindSuperblock(const Source& file);

// Reads an HDF5 file's metadata structures. Throws if the total number of bytes read exceeds a limit, so that a
// malformed file cannot cause endless work. Not thread-safe.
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

  // Reads the structure at `extent`, and checks that it starts with `signature`, which may be empty. The result is
  // positioned just after the signature.
  Fields Read(Extent extent, std::string_view signature, std::string_view what);
  // Like Read, but also verifies the checksum that follows `extent`.
  Fields ReadChecked(Extent extent, std::string_view signature, std::string_view what);
  // Verifies a structure that stores its own checksum at offset `checksum_at`. The checksum is computed as if its own
  // four bytes were zero.
  void CheckInPlace(Extent extent, uint64_t checksum_at, std::string_view what);

  // Counts `bytes` against the limit on total reading, and throws if the limit is exceeded. The file's size alone does
  // not bound the work, because links can reach one object many times.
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
