#pragma once

// Lists the files in a tar archive. Tar libraries offer only sequential reads and do not expose file offsets, so the
// format is parsed here.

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
  std::vector<TarMember> members;  // In archive order. Folders and devices are left out.
  uint64_t end = 0;                // The offset just after the first block of zeros, which ends the archive.
};

bool StartsLikeTar(std::string_view head);

// Reads only the headers.
TarListing ListTar(const SourcePtr& archive);

}  // namespace tensormount
