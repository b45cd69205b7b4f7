#pragma once

// Reads a zip's members. Parsed here because libraries give only streams, and hide where a member's bytes lie.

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

// In directory order, without the entries for folders. Reads only the directory.
std::vector<ZipMember> ListZip(const SourcePtr& archive);

// The offset of the last zip in a file of several concatenated zips.
uint64_t StartOfLastZip(const SourcePtr& file);

// A member whose local header has been read. `member` must outlast it.
class LocatedMember {
 public:
  // `foreseen` is the number of bytes that Peek is likely to be asked for. They are read along with the header.
  LocatedMember(const SourcePtr& archive, const ZipMember& member, size_t foreseen = 0);

  // The member's contents, served once their CRC-32 has passed.
  SourcePtr Open(Runtime& runtime) const;
  // The same for a member that must be parsed to open the model. Refuses one that looks like a decompression bomb.
  SourcePtr OpenToParse(Runtime& runtime) const;
  // Up to `size` bytes from its start, unchecked.
  Bytes Peek(size_t size) const;

 private:
  const ZipMember& member_;
  SourcePtr stored_;
  Bytes start_;  // The first bytes of the member's contents, for Peek.
};

}  // namespace tensormount
