#pragma once

#include <string>
#include <vector>

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// A model in a folder: a file, or the file that stands for a set.
struct Candidate {
  std::string name;
  std::vector<std::string> members;  // The set's other files.
  bool is_secondary = false;         // As its Format is.
};

// Which files count as models. Each takes in the one before.
enum class Candidates { kReadable, kAndForbidden, kAndUnsupported };

// The models directly inside `folder`, in natural order, without its Checkpoint. A file that we are not allowed to read
// may be one, and always counts if it is named like one.
std::vector<Candidate> FindCandidates(const FolderPtr& folder, Runtime& runtime,
                                      Candidates which = Candidates::kReadable);

// For a file that is no candidate. Damage to a model's first bytes leaves only its name to tell it by.
bool IsUnrecognisableModel(const Folder& folder, const std::string& name);

// The index or manifest that `name` is a shard of, or kCheckpoint, or what a stale index gives way to, or `name`
// itself.
std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
