#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "pack/format/manifest.h"
#include "pack/read/check_level.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::pack {

class Family;

struct PlainSearchResult {
  SourcePtr found;       // Null if there is none.
  std::string namesake;  // Then perhaps a file that has its name and place, but other bytes.
};
// Looks for a file outside any pack that will do for `wanted`: in `folders`, and wherever else it knows.
using FindPlainBase =
    std::function<PlainSearchResult(const Manifest::BaseFile& wanted, std::span<const FolderPtr> folders)>;

struct Search {
  FolderPtr shards;              // Where the later shards are, if not beside the first.
  std::vector<FolderPtr> bases;  // Where bases are, if not beside what needs them.
  bool salvage = false;          // What is missing only makes its own chunks fail.
  std::optional<Digest> pin;     // Any other pack is refused, and no base is taken at its word.
  FindPlainBase find_plain;
  std::function<std::vector<FolderPtr>()>
      list_other_steps;  // Where a base may be under its own name, as a last resort.
};

// A file that a pack, or a base of it, rests on.
struct FoundBase {
  Manifest::BaseFile record;
  std::string place;  // The pack or plain file that has it.
  SourcePtr plain;    // Null if it is in a pack.
};

// An open .tmpack, with the bases that it rests on.
struct Pack {
  // Of its first shard, as messages call it.
  const std::string& name() const;
  const Manifest& manifest() const;
  const Header& header() const { return manifest().header(); }
  // Its identity: the hash of its manifest, which has the hash of everything else.
  const Digest& pin() const { return header().sha256; }
  // The folder of its first shard, and that shard's name there.
  const FolderPtr& folder() const;
  const std::string& file_name() const;
  // Where that shard is or, if it is lost, should be. Empty unless it is on this machine.
  Path disk_path() const;

  // Whatever `files` has been narrowed to.
  FolderPtr AllFiles(Runtime& runtime) const;
  SourcePtr OpenFirstFile() const { return files->Open(manifest().files.front().path); }

  // The packs and plain files that it cannot be read without.
  std::vector<std::string> BaseNames() const;
  const std::vector<FoundBase>& BaseFiles() const;
  // These four cover it and those packs.
  bool Includes(const Pack& other) const;
  std::vector<FolderPtr> AllFolders() const;
  std::vector<ModelFile> AllShards() const;
  std::vector<const Manifest*> AllManifests() const;

  // The damage that reads have got round so far: to it or its bases, and to it alone.
  std::vector<std::string> Healed() const;
  std::vector<std::string> OwnHealed() const;

  // The cost of a read of `extent` of manifest().files[file]. None if that is more than a chunk may cost.
  std::optional<int> CostOf(uint32_t file, Extent extent) const;
  // The least that any one chunk there costs.
  int LowestCost(uint32_t file, Extent extent) const;

  FolderPtr files;  // What was packed. Each chunk is checked before it is served.
  std::vector<ModelFile> shards;
  std::vector<Check> checks;             // Of what reading the files does not touch.
  std::shared_ptr<const Family> family;  // For the rest of lib/pack.
};

// `name` is the first shard's in `folder`.
Pack OpenPack(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime);
// Without its bases or, unless the first copy is damaged, its later shards.
Manifest ReadManifestOf(const Folder& folder, const std::string& name, const Runtime& runtime);

}  // namespace tensormount::pack
