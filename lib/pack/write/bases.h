#pragma once

#include "pack/write/sketched_file.h"

// The files that a new pack may refer to.
namespace tensormount::pack {

// A model file outside any pack.
struct PlainBase {
  FileToPack file;
  Manifest::BaseFile record;                // Without its two hashes, which are taken only if it turns out to be used.
  std::function<Digest(Job&)> take_sha256;  // Throws if that is not what has been published for it.
  mutable std::optional<Digest> sha256;     // Once it has been taken.
};

struct Bases {
  std::vector<Pack> packs;
  std::vector<PlainBase> plain;
  // Says where the tensors are in the files of a pack that does not record enough of them.
  std::function<std::vector<FileToPack>(const FolderPtr&)> find_tensors;
};

struct BaseFile {
  // What a manifest says of it. The first is the same size, but has no hash that would take a read of it.
  Manifest::BaseFile DraftRecord() const;
  Manifest::BaseFile Record(Job& job) const;
  // Only for one in a pack.
  const Manifest::File& in_pack() const { return file.pack->manifest().files[file.file]; }

  ReferredFile file;
  SketchedFile sketched;
  CheckLevel quickest_level = CheckLevel::kDecodedXxh3;
  const PlainBase* plain = nullptr;
};

// Those of the packs, of all that these rest on, and the plain ones.
std::vector<BaseFile> ListBaseFiles(const Bases& bases, Runtime& runtime, const Job& job);

}  // namespace tensormount::pack
