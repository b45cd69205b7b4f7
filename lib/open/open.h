#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

struct OpenOptions {
  std::string shards;  // The folder that holds the rest of a set, if not the source's own.
  std::string model;   // One model of a folder.
  std::vector<std::string> strip_prefixes;
  bool salvage = false;  // Opens a pack although shards of it are missing or cut.
};

struct Place;

// What the user typed, as a model: a file, any shard or index of a set, a folder that holds one model, or a pack. A
// pack opens even if the model in it does not, and then has a `failure`.
Model OpenModel(const std::string& source, const OpenOptions& options, Runtime& runtime);

Model OpenModel(Place place, const OpenOptions& options, Runtime& runtime);

// Just `files`, under the names they have in `beside`. Those from another folder get their own last name.
FolderPtr FolderOfFiles(const std::vector<ModelFile>& files, const Folder& beside);

// One line that counts what was skipped, with an example.
void WarnOfSkipped(const Model& model);

}  // namespace tensormount
