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

// The models directly inside `folder`, in natural order. `with_refused` adds those that we know we cannot read.
std::vector<Candidate> FindCandidates(const FolderPtr& folder, Runtime& runtime, bool with_refused = false);

// The file to open for a folder. Reports the choice if there was one, and throws if there is no clear answer.
std::string ChooseModel(const FolderPtr& folder, Runtime& runtime);

// The index or manifest that `name` is a shard of, or `name` itself.
std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime);

}  // namespace tensormount
