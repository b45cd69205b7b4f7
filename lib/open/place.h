#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pack/pack.h"

namespace tensormount {

// Changes a model once it has been read. lib/derive has them.
using Pass = std::function<void(Model&, Runtime&)>;

struct OpenOptions {
  std::string shards;         // The folder that holds the rest of a set, if not the source's own.
  std::string bases;          // The folder that holds a pack's bases, if not its own.
  std::string model;          // One model of a folder.
  std::vector<Pass> passes;   // In order.
  std::optional<Digest> pin;  // The source must be the pack that has this identity.
  bool shows_folder = true;   // Whether a local folder is under files/.
  bool is_sealed = false;     // A pack finds no plain base, since it lies within a pinned one.
  bool salvage = false;       // Opens a pack although shards of it are missing or cut.
  bool is_for_pass = false;   // A pass takes tensors from it, so it need not be a model that could be loaded.
};

// Where a SOURCE leads: a folder, or one file in it. A pack is a folder, and so is an archive that it leads into.
struct Place {
  FolderPtr folder;
  std::string file;
  bool is_checkpoint = false;      // With no file: it is the checkpoint that the folder's files are together.
  FolderPtr repository;            // The Hub repository that was named, if `folder` is only one snapshot of that.
  std::optional<pack::Pack> pack;  // The one that `folder` lies in. Its `files` start where the SOURCE ends.
  Attributes pack_attributes;
  std::optional<ModelFile> archive;  // The zip or tar that `folder` lies in, if that is not in a pack.

  static Place CheckpointIn(FolderPtr folder) { return {.folder = std::move(folder), .is_checkpoint = true}; }
  // All that was named, if that is a folder.
  const FolderPtr& whole() const { return repository ? repository : folder; }
};

// Whether a SOURCE is a URL or ollama://, and so no path.
bool HasScheme(std::string_view source);

// The same SOURCE for another working folder. A URL and a model's name stay as they are.
std::string AbsoluteSource(const std::string& source);

// For opening the files of `place` as sources of their own. What named a pack's shards or identity does not apply to
// them, and a pinned pack's files may rest on nothing outside it.
OpenOptions OptionsWithin(const Place& place, OpenOptions options);

// Follows what the user typed, also into a pack; then a Hub repository's refs/main, and `options.model`.
Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime);
// The same, but a Hub repository stays whole.
Place LocateWhole(const std::string& source, const OpenOptions& options, Runtime& runtime);

// Whether it is a models--org--name of a Hugging Face cache, with a snapshot for each revision that was downloaded.
bool IsHubRepository(const Folder& folder);
// The current snapshot of one. Any other folder comes back as it is.
FolderPtr EnterSnapshot(const FolderPtr& folder);
void EnterSnapshot(Place& place);

// Where the rest of a set is.
FolderPtr ShardsFolder(const Place& place, const OpenOptions& options, Runtime& runtime);

// If the file is a shard of a pack, steps inside and returns true.
bool EnterPack(Place& place, const OpenOptions& options, Runtime& runtime);
// The same for a zip or tar of files.
bool EnterArchive(Place& place, Runtime& runtime);

}  // namespace tensormount
