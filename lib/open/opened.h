#pragma once

// The result of opening a SOURCE: a model or a failure, and the files that it came from.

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
  std::vector<Check> checks;     // Checks of `files`, in addition to the model's own.
  FolderPtr originals;           // What files/ shows, if anything.
  // The local folder that the user named. files/ shows it too, but it is not part of the model.
  FolderPtr local_folder;
  std::optional<FolderEntry> pack_folder;  // The attributes that a pack recorded for the folder that was packed.
  Attributes attributes;
  std::vector<std::string> bases;  // The other packs and plain files that the pack depends on.
  std::vector<pack::FoundBase> base_files;
  uint32_t parity = 0;  // As a percentage.
  std::optional<Digest> pin;
  // Describes the damage that reads have recovered from so far.
  std::function<std::vector<std::string>()> healed = [] { return std::vector<std::string>(); };
  // The user named a remote folder that cannot be listed, so only the model's own files are known.
  bool is_unlisted = false;

  const std::string& name() const { return files.front().name; }
};

// The outcome of opening a SOURCE. A pack opens even if the model in it does not, so every accessor for the model makes
// the caller deal with a failure to open and with skipped tensors.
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

  // Throws the failure to open, if there was one, or an error if the model lacks something that `need` requires.
  const Model& model(Need need) const {
    if (failure_) std::rethrow_exception(failure_);
    Require(need, model_.skipped, provenance_.name());
    return model_;
  }

  // Never throws. For callers that report the failure and the skipped items themselves, and carry on.
  Outcome Inspect() const { return {model_, explanation_, failure_}; }

 private:
  Model model_;
  Provenance provenance_;
  std::exception_ptr failure_;
  std::string explanation_;
};

using OpenedPtr = std::shared_ptr<const Opened>;

}  // namespace tensormount
