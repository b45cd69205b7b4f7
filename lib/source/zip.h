#pragma once

// Reads the files ("members") of a zip archive. Zip libraries offer only sequential reads and do not expose file
// offsets, so the format is parsed here.

#include <string>
#include <vector>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

struct ZipMember {
  std::string name;
  uint64_t size = 0;
  uint64_t stored_size = 0;
  uint64_t header_offset = 0;
  std::optional<uint32_t> crc;
  uint16_t method = 0;
  bool is_encrypted = false;
};

// Lists the archive's files in the order of its central directory, leaving out folders. Reads only that directory.
std::vector<ZipMember> ListZip(const SourcePtr& archive);

// The offset of the last zip in a file of several concatenated zips.
uint64_t StartOfLastZip(const SourcePtr& file);

// A file in a zip. The constructor reads the file's local header, to find where the file's data starts. `member` must
// outlive this object.
class LocatedMember {
 public:
  // `foreseen` is the number of bytes that Peek is likely to be asked for. They are read along with the header.
  LocatedMember(const SourcePtr& archive, const ZipMember& member, size_t foreseen = 0);

  // Returns the file's contents. No byte is served until their CRC-32 has been verified.
  SourcePtr Open(Runtime& runtime) const;
  // Like Open, but refuses a file that looks like a decompression bomb. Use it for files that must be parsed in order
  // to open the model.
  SourcePtr OpenToParse(Runtime& runtime) const;
  // Returns up to `size` bytes from the start of the contents, without verifying the CRC-32.
  Bytes Peek(size_t size) const;

 private:
  const ZipMember& member_;
  SourcePtr stored_;
  Bytes start_;  // The first bytes of the member's contents, for Peek.
};

}  // namespace tensormount
