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
};

// Which files count as models. Each takes in the one before.
enum class Candidates { kReadable, kAndForbidden, kAndUnsupported };

// The models directly inside `folder`, in natural order, without its Checkpoint. A file that we are not allowed to read
// may be one.
std::vector<Candidate> FindCandidates(const FolderPtr& folder, Runtime& runtime,
                                      Candidates which = Candidates::kReadable);

// For a file that is no candidate. Damage to a model's first bytes leaves only its name to tell it by.
bool IsUnrecognisableModel(const Folder& folder, const std::string& name);

// The file with the standard name that is preferred, if there is one.
std::optional<std::string> FindStandardModel(const Folder& folder);

// The file to open for a folder, perhaps in its latest step, or kCheckpoint. Reports the choice if there was one, and
// throws if there is no clear answer.
std::string ChooseModel(const FolderPtr& folder, Runtime& runtime);

// The index or manifest that `name` is a shard of, or kCheckpoint, or `name` itself.
std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
