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
  uint64_t end = 0;                // Of the blocks of zeros that end it.
};

bool StartsLikeTar(std::string_view head);

// Reads only the headers.
TarListing ListTar(const SourcePtr& archive);

}  // namespace tensormount
