#pragma once

#include <functional>
#include <memory>

#include "base/staged_output.h"
#include "cli/arguments.h"
#include "source/stream.h"
#include "tree/node.h"

// The steps that most commands share.
namespace tensormount {

// Shows progress if it takes a while.
std::shared_ptr<const Model> OpenSource(const std::string& source, const Settings& settings, Runtime& runtime);

// The same for a command that needs tensors, so a pack whose model does not open is an error. Warns of what is skipped.
std::shared_ptr<const Model> OpenTensors(const std::string& source, const Settings& settings, Runtime& runtime);

// The tree that a mount of the source shows. `model` is null for a collection.
struct OpenedTree {
  DirectoryPtr root;
  std::shared_ptr<const Model> model;
};
OpenedTree OpenTree(const std::string& source, const Settings& settings, Runtime& runtime);

// For commands that vouch for what they read, whatever -o says.
RuntimeOptions UncachedAndChecked(const Settings& settings);

// Throws if there is no such path.
Node FindInTree(const DirectoryPtr& root, const Arguments& arguments);

// Runs `work` with progress shown, and with signals cancelling it so that it can clean up.
void RunJob(const std::string& verb, const Runtime& runtime, const std::function<void(Job&)>& work);

Destination DestinationOf(const Arguments& arguments, const Model& model);

// The indexes of the tensors that match, in natural order.
std::vector<uint32_t> SelectTensors(const Model& model, const std::string& glob);

}  // namespace tensormount
