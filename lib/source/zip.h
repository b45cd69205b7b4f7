#pragma once

#include <string>
#include <vector>

#include "source/runtime.h"
#include "source/source.h"

// Zip by hand, because libraries hand out streams and hide where a member's bytes lie.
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

// In a file of several end to end.
uint64_t StartOfLastZip(const SourcePtr& file);

// Its bytes, served once their CRC-32 has passed.
SourcePtr OpenMember(const SourcePtr& archive, const ZipMember& member, Runtime& runtime);

// The same for a member that has to be read in order to mount. Refuses one that is bomb-like.
SourcePtr OpenMemberToParse(const SourcePtr& archive, const ZipMember& member, Runtime& runtime);

// Up to `size` bytes from its start, unchecked.
Bytes PeekMember(const SourcePtr& archive, const ZipMember& member, size_t size);

}  // namespace tensormount
