#pragma once

// Lists the models in a folder, ranked by how likely each is to be the folder's main model.

#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"

namespace tensormount {

// A model in a folder: a single file, or the file that represents a set of shards, such as its index.
struct Candidate {
  enum class State : uint8_t {
    kRecognised,
    kForbidden,    // No permission to read the file. Only its name can suggest whether it is a model.
    kUnsupported,  // A model in a format that is recognised but not supported.
    kDamaged,      // Named like a model, but its contents are not recognised.
  };

  std::string name;
  std::vector<std::string> members;  // If the model is sharded, its other files.
  State state = State::kRecognised;
  Rank rank = Rank::kModel;
  bool may_be_other_data = false;  // True if the file's format is also used for data other than models.
  bool is_unreadable = false;      // True if reading the file's first bytes failed, so that its format is unknown.
};

struct FolderScan {
  // Scans the files directly inside `folder`.
  static FolderScan Of(const FolderPtr& folder, Runtime& runtime);

  // Returns the entries of `files` that are worth trying to open. These are the files in a recognised format, and any
  // file that is named like a model but that we have no permission to read. Warns about every other file that we have
  // no permission to read.
  std::vector<Candidate> Openable(const Runtime& runtime) const;

  FolderPtr folder;
  std::vector<Candidate> files;  // Sorted by name, with numbers compared by value.
  std::optional<Checkpoint> checkpoint;
};

// Whether the file is named like a model but has unrecognisable contents, as when its first bytes are damaged.
bool IsUnrecognisableModel(const Folder& folder, const std::string& name);

// Returns the file to open when the user names the file `name`. For a shard, that is the index or manifest that lists
// the shard. For an index whose shards are all gone, it is the file that replaced them (see FindSuccessor). For any
// other file it is `name` itself.
std::string MainFileOf(const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
