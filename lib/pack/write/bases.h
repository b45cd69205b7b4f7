#pragma once

// The files that a new pack may refer to.

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

// A model file outside any pack.
struct PlainBase {
  FileToPack file;
  Manifest::BaseFile record;                // Lacks its two hashes, which are computed only if the base is used.
  std::function<Digest(Job&)> take_sha256;  // Throws if the hash differs from the file's published hash.
  mutable std::optional<Digest> sha256;     // Set once it has been computed.
};

struct Bases {
  std::vector<Pack> packs;
  std::vector<PlainBase> plain;
  // Locates the tensors in the files of a pack whose manifest lacks sketches or landmarks.
  std::function<std::vector<FileToPack>(const FolderPtr&)> find_tensors;
};

struct BaseFile {
  // Both return the manifest's record for this base. DraftRecord has the same serialised size as Record, but omits the
  // hashes that would require reading the file.
  Manifest::BaseFile DraftRecord() const;
  Manifest::BaseFile Record(Job& job) const;
  // Valid only if the base is inside a pack.
  const Manifest::File& in_pack() const { return file.pack->manifest().files[file.file]; }

  ReferredFile file;
  SketchedFile sketched;
  CheckLevel quickest_level = CheckLevel::kDecodedXxh3;
  const PlainBase* plain = nullptr;
};

// Lists the files of the base packs, the files of all packs that those depend on, and the unpacked base files.
std::vector<BaseFile> ListBaseFiles(const Bases& bases, Runtime& runtime, const Job& job);

}  // namespace tensormount::pack
