#pragma once

// Lists the models in a folder, ranked by how likely each is to be the folder's main model.

#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"

namespace tensormount {

// A model in a folder: a single file, or the file that represents a set of shards, such as its index.
struct Candidate {
  enum class State : uint8_t {
    kRecognised,
    kForbidden,    // Permission to read it is denied. Unless it is named like a model, it may be anything.
    kUnsupported,  // A model in a format that is recognised but not supported.
    kDamaged,      // Named like a model, but its contents are not recognised.
  };

  std::string name;
  std::vector<std::string> members;  // The set's other files.
  State state = State::kRecognised;
  Rank rank = Rank::kModel;
  bool may_be_other_data = false;  // Its format is also used for data other than models.
};

struct FolderScan {
  // Scans the files directly inside `folder`.
  static FolderScan Of(const FolderPtr& folder, Runtime& runtime);

  // The candidates that are recognised, or unreadable but named like models. Warns of the other unreadable files.
  std::vector<Candidate> Openable(const Runtime& runtime) const;

  FolderPtr folder;
  std::vector<Candidate> files;  // In natural order.
  std::optional<Checkpoint> checkpoint;
};

// Whether the file is named like a model but has unrecognisable contents, as when its first bytes are damaged.
bool IsUnrecognisableModel(const Folder& folder, const std::string& name);

// The file to open in place of `name`: the index or manifest that lists it as a shard, or the successor of a stale
// index (see FindSuccessor), or else `name` itself.
std::string MainFileOf(const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
