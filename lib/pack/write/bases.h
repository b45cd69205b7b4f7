#pragma once

// The existing files that a new pack may store differences from, which are called its bases.

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

// An ordinary, unpacked model file that a new pack may store differences from.
struct PlainBase {
  FileToPack file;
  // The file's manifest entry, without its two hashes. Those are computed only if the new pack uses the file.
  Manifest::BaseFile record;
  // Computes the file's SHA-256. Throws if that differs from the hash that was published for the file.
  std::function<Digest(Job&)> take_sha256;
  mutable std::optional<Digest> sha256;  // The result of `take_sha256`, once that has been called.
};

struct Bases {
  std::vector<Pack> packs;
  std::vector<PlainBase> plain;
  // Locates the tensors in a pack's files. It is called for packs whose manifest lacks the tensor samples (`Sketch` and
  // `Landmark`) that the writer needs to find similar tensors.
  std::function<std::vector<FileToPack>(const FolderPtr&)> find_tensors;
};

struct BaseFile {
  // Both functions return this file's entry for the new pack's manifest. DraftRecord does not read the file, so it may
  // leave hashes blank. Both results have the same serialised size.
  Manifest::BaseFile DraftRecord() const;
  Manifest::BaseFile Record(Job& job) const;
  // The file's entry in the pack that holds it. Do not call this for an unpacked file.
  const Manifest::File& in_pack() const { return file.pack->manifest().files[file.file]; }

  ReferredFile file;
  SketchedFile sketched;
  CheckLevel quickest_level = CheckLevel::kDecodedXxh3;
  const PlainBase* plain = nullptr;
};

// Lists every file that a new pack may use as a delta base. The list has the files in `bases.packs`, the files in those
// packs' own base packs, and the unpacked files in `bases.plain`.
std::vector<BaseFile> ListBaseFiles(const Bases& bases, Runtime& runtime, const Job& job);

}  // namespace tensormount::pack
