#pragma once

#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"

// The one look at a folder that says which models are in it, and how surely each is what the folder stands for.
namespace tensormount {

// A model in a folder: a file, or the file that stands for a set.
struct Candidate {
  enum class State : uint8_t {
    kRecognised,
    kForbidden,    // We may not read it. Unless it is named like a model, it may be anything.
    kUnsupported,  // It is a model in a format that is refused by name.
    kDamaged,      // Only its name says that it is a model.
  };

  std::string name;
  std::vector<std::string> members;  // The set's other files.
  State state = State::kRecognised;
  Rank rank = Rank::kModel;
  bool may_be_other_data = false;  // As its Format says.
};

struct FolderScan {
  // Of what is directly inside `folder`.
  static FolderScan Of(const FolderPtr& folder, Runtime& runtime);

  // Those that are recognised, and those that are forbidden but named like models. It warns of other forbidden ones.
  std::vector<Candidate> Openable(const Runtime& runtime) const;

  FolderPtr folder;
  std::vector<Candidate> files;  // In natural order.
  std::optional<Checkpoint> checkpoint;
};

// Damage to a model's first bytes leaves only its name to tell it by.
bool IsUnrecognisableModel(const Folder& folder, const std::string& name);

// The index or manifest that `name` is a shard of, or what a stale index gives way to, or `name` itself.
std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
