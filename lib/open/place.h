#pragma once

// Resolves a SOURCE (what the user typed) to a folder and file, and holds the options for opening it.

#include <optional>
#include <string>
#include <vector>

#include "pack/pack.h"

namespace tensormount {

// A transformation that is applied to a model after it has been read, such as dequantising. See lib/derive.
using Pass = std::function<void(Model&, Runtime&)>;

struct OpenOptions {
  std::string shards;  // The folder that holds the model's other shards, if they are not next to the file being opened.
  // The folder in which to look for a pack's delta bases, if they are not next to the pack.
  std::string bases;
  std::string model;          // Selects one of the models in a folder.
  std::vector<Pass> passes;   // Applied in this order.
  std::optional<Digest> pin;  // If set, only a pack whose manifest has this SHA-256 may be opened.
  bool shows_folder = true;   // Whether the mount's files/ directory shows the contents of a local folder.
  // Set when opening a file inside a pack that was verified against `pin`. That file may itself be a pack with delta
  // bases. The pin does not cover anything outside the outer pack, so the search for those bases then skips unpacked
  // files and the folders of other training steps.
  bool is_sealed = false;
  bool salvage = false;  // Opens a pack even if shards are missing or truncated.
  // Set when a `Pass` (a model transformation) opens a second model only to take tensors from it. The second model may
  // then have an unmerged LoRA adapter, which would otherwise be reported as a problem.
  bool is_for_pass = false;
};

// The folder, or the one file in a folder, that the user's path or URL resolves to. A pack counts as a folder. So does
// a zip or tar archive, if the path continues inside the archive.
struct Place {
  FolderPtr folder;
  std::string file;
  // True if the model is a checkpoint that consists of all the folder's files. `file` is then empty.
  bool is_checkpoint = false;
  // Set if the user named a repository in a Hugging Face cache. `folder` is then one snapshot of this repository.
  FolderPtr repository;
  // The pack that `folder` is inside, if any. If the user's path continues into a subfolder of the pack, `pack->files`
  // is that subfolder.
  std::optional<pack::Pack> pack;
  Attributes pack_attributes;
  // The zip or tar archive that `folder` is inside, if any. Not set for an archive inside a pack.
  std::optional<ModelFile> archive;

  static Place CheckpointIn(FolderPtr folder) { return {.folder = std::move(folder), .is_checkpoint = true}; }
  // Returns the whole folder that the user named. For a cached Hugging Face repository, that is the repository and not
  // just one snapshot.
  const FolderPtr& whole() const { return repository ? repository : folder; }
};

// Whether `source` is a URL or an ollama:// name, as opposed to a path.
bool HasScheme(std::string_view source);

// Makes `source` absolute if it is a path. URLs and model names are returned unchanged.
std::string AbsoluteSource(const std::string& source);

// Returns the options for opening a file inside `place` as a separate model. If `place` is in a pack, this clears
// `shards` and `pin`, because they apply only to that outer pack. If `pin` was set, the result also forbids delta bases
// from outside the pack, because the pin does not cover them.
OpenOptions OptionsWithin(const Place& place, OpenOptions options);

// Resolves `source`, a path or URL that may continue inside a pack. For a cached Hugging Face repository, the result is
// its current snapshot. If `options.model` is set, the result is that file or subfolder.
Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime);
// Like Locate, but for a cached Hugging Face repository it returns the repository's own folder and not a snapshot,
// unless `options.model` is set.
Place LocateWhole(const std::string& source, const OpenOptions& options, Runtime& runtime);

// Whether `folder` is a models--ORG--NAME folder of a Hugging Face cache, with a snapshot for each downloaded revision.
bool IsHubRepository(const Folder& folder);
// Returns the current snapshot of a Hub repository. Any other folder is returned unchanged.
FolderPtr EnterSnapshot(const FolderPtr& folder);
void EnterSnapshot(Place& place);

// The folder in which to look for the other shards of `place.file`.
FolderPtr ShardsFolder(const Place& place, const OpenOptions& options, Runtime& runtime);

// If `place.file` is a pack, or any shard of a pack, opens the pack and returns true. `place.folder` then becomes the
// folder of the files inside the pack, and `place.file` is cleared.
bool EnterPack(Place& place, const OpenOptions& options, Runtime& runtime);
// Like EnterPack, but for a `place.file` that is a zip or tar archive.
bool EnterArchive(Place& place, Runtime& runtime);

}  // namespace tensormount
