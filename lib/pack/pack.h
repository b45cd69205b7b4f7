#pragma once

// Opens a .tmpack file for reading. This is the entry point to the reading side of lib/pack.

#include <string>
#include <vector>

#include "model/model.h"
#include "pack/format/manifest.h"
#include "pack/read/check_level.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::pack {

class PackWithBases;

struct PlainSearchResult {
  SourcePtr found;              // Null if no matching file was found.
  std::string mismatched_file;  // If none was found: a file at the expected path whose contents differ, or empty.
};
enum class SearchScope {
  kGivenLocalFolders,  // Only those of the given folders that are on this machine.
  kEverywhere,         // All of the given folders, and other known locations such as the Hugging Face cache.
};

// Searches for an ordinary (unpacked) file that matches `wanted`.
using FindPlainBase = std::function<PlainSearchResult(const Manifest::BaseFile& wanted,
                                                      std::span<const FolderPtr> folders, SearchScope scope)>;

struct Search {
  FolderPtr shards;              // The directory of the later shards, if they are not beside the first.
  std::vector<FolderPtr> bases;  // Directories to search for bases, before any other place.
  bool salvage = false;          // Open despite missing shards or bases. Only the chunks that need them fail.
  // The required manifest hash. Any other pack is refused, and data decoded from bases is verified with SHA-256.
  std::optional<Digest> pin;
  FindPlainBase find_plain;
  // Lists the directories of a training run's other checkpoints. As a last resort, a base is looked for in those,
  // under its recorded name.
  std::function<std::vector<FolderPtr>()> list_other_steps;
};

// A base file that a pack depends on, directly or through another base.
struct FoundBase {
  Manifest::BaseFile record;
  std::string place;  // The name of the pack or ordinary file in which it was found.
  SourcePtr plain;    // The opened file, or null if the base is inside a pack.
};

// An open .tmpack, with the bases that it depends on.
struct Pack {
  // The name of the first shard, as shown in messages.
  const std::string& name() const;
  const Manifest& manifest() const;
  const Header& header() const { return manifest().header(); }
  // The pack's identity: the hash of its manifest, which in turn holds the hashes of all the data.
  const Digest& pin() const { return header().sha256; }
  // The folder of its first shard, and that shard's name there.
  const FolderPtr& folder() const;
  const std::string& file_name() const;
  // The local path of the first shard, even if that shard is missing. Empty if the pack is not on a local filesystem.
  Path disk_path() const;

  // Returns all of the packed files, even if the caller has replaced `files` with a subset.
  FolderPtr AllFiles(Runtime& runtime) const;
  SourcePtr OpenFirstFile() const { return files->Open(manifest().files.front().path); }

  // The names of the packs and ordinary files that this pack depends on.
  std::vector<std::string> BaseNames() const;
  const std::vector<FoundBase>& BaseFiles() const;
  // These four cover this pack and all of the packs that it depends on.
  bool Includes(const Pack& other) const;
  std::vector<FolderPtr> AllFolders() const;
  std::vector<ModelFile> AllShards() const;
  std::vector<const Manifest*> AllManifests() const;

  // Messages about the damage that reads have recovered from so far. Healed includes the bases; OwnHealed does not.
  std::vector<std::string> Healed() const;
  std::vector<std::string> OwnHealed() const;

  // The total chain depth (see manifest.h) of the chunks in `extent` of manifest().files[file]. Returns nullopt if that
  // exceeds the limit for one chunk.
  std::optional<int> DepthOf(uint32_t file, Extent extent) const;
  // The lowest chain depth of any single chunk in `extent`.
  int LowestDepth(uint32_t file, Extent extent) const;

  FolderPtr files;  // The packed files. Each chunk is checked before it is served.
  std::vector<ModelFile> shards;
  std::vector<Check> checks;  // Checks of the parts that reading the files does not touch, such as parity.
  std::shared_ptr<const PackWithBases> with_bases;  // For use inside lib/pack only.
};

// `name` is the file name of the first shard in `folder`.
Pack OpenPack(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime);
// Reads only the manifest. Opens no bases, and opens later shards only if the manifest's first copy is damaged.
Manifest ReadManifestOf(const Folder& folder, const std::string& name, const Runtime& runtime);

}  // namespace tensormount::pack
