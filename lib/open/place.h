#pragma once

// Resolves a SOURCE (what the user typed) to a folder and file, and holds the options for opening it.

#include <optional>
#include <string>
#include <vector>

#include "pack/pack.h"

namespace tensormount {

// Changes a model once it has been read. The passes are defined in lib/derive.
using Pass = std::function<void(Model&, Runtime&)>;

struct OpenOptions {
  std::string shards;         // The folder that holds the other shards, if they are not beside the source.
  std::string bases;          // The folder that holds a pack's bases, if they are not beside the pack.
  std::string model;          // Selects one of the models in a folder.
  std::vector<Pass> passes;   // Applied in this order.
  std::optional<Digest> pin;  // The source must be the pack that has this identity.
  bool shows_folder = true;   // Whether files/ shows the contents of a local folder.
  // The source lies within a pinned pack, so packs must not look for bases in plain files or in other steps' folders.
  bool is_sealed = false;
  bool salvage = false;      // Opens a pack even if shards are missing or truncated.
  bool is_for_pass = false;  // A pass only takes tensors from the source, so it need not be a loadable model.
};

// Where a SOURCE leads: a folder, or one file in it. A pack counts as a folder, and so does an archive if the SOURCE
// names a path inside it.
struct Place {
  FolderPtr folder;
  std::string file;
  bool is_checkpoint = false;  // `file` is empty, and the model is the checkpoint made of the folder's files.
  FolderPtr repository;        // The Hub repository that was named, if `folder` is only one snapshot of that.
  // The pack that `folder` lies in. Its `files` are rooted at the path that the SOURCE names inside it.
  std::optional<pack::Pack> pack;
  Attributes pack_attributes;
  std::optional<ModelFile> archive;  // The zip or tar that `folder` lies in, if that is not in a pack.

  static Place CheckpointIn(FolderPtr folder) { return {.folder = std::move(folder), .is_checkpoint = true}; }
  // The whole folder that the user named: the Hub repository if there is one, and not just its snapshot.
  const FolderPtr& whole() const { return repository ? repository : folder; }
};

// Whether a SOURCE is a URL or an ollama:// name, as opposed to a path.
bool HasScheme(std::string_view source);

// Makes a SOURCE independent of the working directory. URLs and model names are returned unchanged.
std::string AbsoluteSource(const std::string& source);

// The options for opening files inside `place` as separate sources. The enclosing pack's `shards` and `pin` do not
// apply to them, and the files of a pinned pack may not depend on any base outside it.
OpenOptions OptionsWithin(const Place& place, OpenOptions options);

// Resolves `source`, which may lead into a pack. Then enters a Hub repository's current snapshot and `options.model`.
Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime);
// Like Locate, but does not enter a Hub repository's snapshot unless `options.model` is set.
Place LocateWhole(const std::string& source, const OpenOptions& options, Runtime& runtime);

// Whether `folder` is a models--ORG--NAME folder of a Hugging Face cache, with a snapshot for each downloaded revision.
bool IsHubRepository(const Folder& folder);
// Returns the current snapshot of a Hub repository. Any other folder is returned unchanged.
FolderPtr EnterSnapshot(const FolderPtr& folder);
void EnterSnapshot(Place& place);

// The folder in which to look for the other shards of `place.file`.
FolderPtr ShardsFolder(const Place& place, const OpenOptions& options, Runtime& runtime);

// If `place.file` is a shard of a pack, moves `place` inside the pack and returns true.
bool EnterPack(Place& place, const OpenOptions& options, Runtime& runtime);
// The same for a zip or tar of files.
bool EnterArchive(Place& place, Runtime& runtime);

}  // namespace tensormount
