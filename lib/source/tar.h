#pragma once

#include <string>
#include <vector>

#include "source/source.h"

// tar by hand, for the same reason as zip.
namespace tensormount {

struct TarMember {
  enum class Kind { kFile, kHardLink, kSymlink, kSparse };

  std::string name;
  Kind kind = Kind::kFile;
  Extent data;
  std::string target;  // Of a link.
};

struct TarListing {
  std::vector<TarMember> members;  // In order, without folders and devices.
  uint64_t end = 0;                // Of the first block of zeros, which ends it.
};

bool StartsLikeTar(std::string_view head);

// Reads only the headers.
TarListing ListTar(const SourcePtr& archive);

}  // namespace tensormount
