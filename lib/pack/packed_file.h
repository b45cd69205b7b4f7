#pragma once

#include "pack/codec.h"
#include "pack/header.h"
#include "source/runtime.h"

namespace tensormount::pack {

inline Remedy RestoreOrSalvage() {
  return {"restore it from another copy; ", Term::kSalvageCommand, " saves the rest"};
}

// What the files of one pack share.
struct Contents {
  Header header;
  Bytes manifest_bytes;
  std::string name;
  std::vector<SourcePtr> shards;  // Null for one that could not be salvaged.

  const fb::pack::Manifest& manifest() const { return *fb::pack::GetManifest(manifest_bytes.data()); }
};

// One file of a pack whose manifest has been validated. `ends` are where its chunks end.
SourcePtr OpenPackedFile(std::shared_ptr<const Contents> pack, const fb::pack::File& file, std::vector<uint64_t> ends,
                         Runtime& runtime);

}  // namespace tensormount::pack
