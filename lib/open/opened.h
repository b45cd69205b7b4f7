#pragma once

#include <exception>
#include <memory>

#include "model/model.h"
#include "pack/pack.h"

namespace tensormount {

// Where a model was found.
struct Provenance {
  enum class Storage { kPlainFiles, kPack, kServer };

  Storage storage = Storage::kPlainFiles;
  std::vector<ModelFile> files;  // As they are stored: for a model in a pack, the pack's shards.
  std::vector<Check> checks;     // Of those, beyond the model's own.
  FolderPtr originals;           // What files/ shows, if anything.
  FolderPtr local_folder;        // The one that was named. files/ shows it too, but it is no part of the model.
  std::optional<FolderEntry> pack_folder;  // What a pack recorded of the folder that holds its originals.
  Attributes attributes;
  std::vector<std::string> bases;  // The other packs and plain files that it cannot be read without.
  std::vector<pack::FoundBase> base_files;
  uint32_t parity = 0;  // As a percentage.
  std::optional<Digest> pin;
  // The damage that reads have got round so far.
  std::function<std::vector<std::string>()> healed = [] { return std::vector<std::string>(); };
  bool is_unlisted = false;  // A server's folder was asked for, but only the model's own files in it are known.

  const std::string& name() const { return files.front().name; }
};

// The outcome of opening a SOURCE. A pack opens even if no model in it does, so there is no way to the model that does
// not face that, and what it lacks.
class Opened {
 public:
  struct Outcome {
    const Model& model;  // Empty after a failure.
    const std::string& failure;
    std::exception_ptr exception;
  };

  Opened(Model model, Provenance provenance) : model_(std::move(model)), provenance_(std::move(provenance)) {}
  // `explanation` is `failure` as the user should read it.
  Opened(std::exception_ptr failure, std::string explanation, Provenance provenance)
      : model_{.format = "none"},
        provenance_(std::move(provenance)),
        failure_(std::move(failure)),
        explanation_(std::move(explanation)) {}

  const Provenance& provenance() const { return provenance_; }

  // Throws why there is no model, or what it lacks.
  const Model& model(Need need) const {
    if (failure_) std::rethrow_exception(failure_);
    Require(need, model_.skipped, provenance_.name());
    return model_;
  }

  // For work that reports the failure and what was skipped, and goes on.
  Outcome Inspect() const { return {model_, explanation_, failure_}; }

 private:
  Model model_;
  Provenance provenance_;
  std::exception_ptr failure_;
  std::string explanation_;
};

using OpenedPtr = std::shared_ptr<const Opened>;

}  // namespace tensormount
