#pragma once

// Lists a tar's members. Parsed here because libraries give only streams, and hide where a member's bytes lie.

#include <string>
#include <vector>

#include "source/source.h"

namespace tensormount {

struct TarMember {
  enum class Kind { kFile, kHardLink, kSymlink, kSparse };

  std::string name;
  Kind kind = Kind::kFile;
  Extent data;
  std::string target;  // Set only for a link.
};

struct TarListing {
  std::vector<TarMember> members;  // In order, without folders and devices.
  uint64_t end = 0;                // The offset just after the first block of zeros, which ends the archive.
};

bool StartsLikeTar(std::string_view head);

// Reads only the headers.
TarListing ListTar(const SourcePtr& archive);

}  // namespace tensormount
