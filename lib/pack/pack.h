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
  SourcePtr found;  // Null if no matching file was found.
  // If `found` is null, this names a file that is at the expected path but has other contents. Empty if there is none.
  std::string mismatched_file;
};
enum class SearchScope {
  kGivenLocalFolders,  // Search only the folders that the caller passes, and skip any that are remote.
  kEverywhere,         // Search all of the caller's folders, and other known locations such as the Hugging Face cache.
};

// Searches for an ordinary, unpacked file that matches `wanted`, a file that a pack stores differences from.
using FindPlainBase = std::function<PlainSearchResult(const Manifest::BaseFile& wanted,
                                                      std::span<const FolderPtr> folders, SearchScope scope)>;

struct Search {
  FolderPtr shards;  // The directory that holds shards 1 and up, if they are not beside shard 0.
  // Directories to search first for delta bases: the files and packs that this pack stores differences from.
  std::vector<FolderPtr> bases;
  // Open the pack even if shards or delta bases are missing. Only reads of the chunks that need them then fail.
  bool salvage = false;
  // If set, the pack opens only if its manifest has this hash. The hash does not cover a delta base's own checksums,
  // so any chunk that is decoded with a base's help is also checked with SHA-256 after decoding.
  std::optional<Digest> pin;
  FindPlainBase find_plain;
  // Lists the directories of the other checkpoints in the same training run. They are the last place to look for a
  // missing base pack. In each directory, only the pack name recorded in the manifest is tried.
  std::function<std::vector<FolderPtr>()> list_other_steps;
};

// A file that a pack stores differences from (a delta base), and where it was found. The pack may depend on the file
// directly, or through another pack.
struct FoundBase {
  Manifest::BaseFile record;
  std::string place;  // The name of the pack or ordinary file in which the base was found.
  SourcePtr plain;    // The opened file, or null if the base is inside a pack.
};

// An open .tmpack, together with the files and packs that it stores differences from (its bases).
struct Pack {
  // The name of the first shard, as shown in messages.
  const std::string& name() const;
  const Manifest& manifest() const;
  const Header& header() const { return manifest().header(); }
  // The pack's identity: the hash of its manifest, which in turn holds the hashes of all the data.
  const Digest& pin() const { return header().sha256; }
  // The folder that holds the pack's first shard, and that shard's file name.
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
  // These four functions look at this pack and at all of the packs that it depends on.
  bool Includes(const Pack& other) const;
  std::vector<FolderPtr> AllFolders() const;
  std::vector<ModelFile> AllShards() const;
  std::vector<const Manifest*> AllManifests() const;

  // Both return messages about the damage that reads have recovered from so far. Healed() includes damage in the packs
  // that this one depends on, and OwnHealed() does not.
  std::vector<std::string> Healed() const;
  std::vector<std::string> OwnHealed() const;

  // Adds up the chain depths (see manifest.h) of the chunks in `extent` of manifest().files[file]. Returns nullopt if
  // the sum exceeds the depth limit. The limit is 4, or 8 if decoding any of the chunks involves Coding::Predicted.
  std::optional<int> DepthOf(uint32_t file, Extent extent) const;
  // The lowest chain depth (see manifest.h) of any single chunk in `extent`.
  int LowestDepth(uint32_t file, Extent extent) const;

  FolderPtr files;  // The packed files. Each chunk is checked before it is served.
  std::vector<ModelFile> shards;
  std::vector<Check> checks;  // These verify the parts of the pack that normal reads never touch, such as the parity.
  std::shared_ptr<const PackWithBases> with_bases;  // For use inside lib/pack only.
};

// Opens the pack whose first shard is the file `name` in `folder`.
Pack OpenPack(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime);
// Reads only the pack's manifest, and opens no file that the pack depends on. Shards after the first are opened only if
// the manifest's first copy is damaged.
Manifest ReadManifestOf(const Folder& folder, const std::string& name, const Runtime& runtime);

}  // namespace tensormount::pack
