#pragma once

// The result of opening the path or URL that the user gave: a model or an error, and the files that were read.

#include <exception>
#include <memory>

#include "model/model.h"
#include "pack/pack.h"

namespace tensormount {

// Where a model was found.
struct Provenance {
  enum class Storage { kPlainFiles, kPack, kServer };

  Storage storage = Storage::kPlainFiles;
  // The files as they are on the disk or server. For a model in a pack, these are the pack's shards.
  std::vector<ModelFile> files;
  // Integrity checks of `files`, in addition to the checks that the model's own format provides.
  std::vector<Check> checks;
  // The original files that the mount's files/ directory shows, such as a pack's contents. May be null.
  FolderPtr originals;
  // The local folder that the user named, if any. The mount also shows this folder's files under files/, but they do
  // not count as part of the model.
  FolderPtr local_folder;
  // For a pack, the recorded attributes of its top-level folder.
  std::optional<FolderEntry> pack_folder;
  Attributes attributes;
  // The pack's delta bases. Each is another pack or an ordinary file.
  std::vector<std::string> bases;
  std::vector<pack::FoundBase> base_files;
  uint32_t parity = 0;  // How much error-correction data the pack has, as a percentage of the data that it protects.
  std::optional<Digest> pin;
  // Damage in the pack is corrected as the pack is read. This returns one message for each correction so far.
  std::function<std::vector<std::string>()> healed = [] { return std::vector<std::string>(); };
  // True if the user named a remote folder that cannot be listed. The model's own files are then the only known files.
  bool is_unlisted = false;

  const std::string& name() const { return files.front().name; }
};

// The result of opening the path or URL that the user gave. Opening a pack succeeds even if the model inside cannot be
// read, and a model may also open with some tensors skipped. So there is no unchecked accessor: model() checks for
// both problems, and Inspect() returns the error together with the model.
class Opened {
 public:
  struct Outcome {
    const Model& model;  // Empty after a failure.
    const std::string& failure;
    std::exception_ptr exception;
  };

  Opened(Model model, Provenance provenance) : model_(std::move(model)), provenance_(std::move(provenance)) {}
  // For a model that failed to open. `explanation` is the message to show the user for `failure`.
  Opened(std::exception_ptr failure, std::string explanation, Provenance provenance)
      : model_{.format = "none"},
        provenance_(std::move(provenance)),
        failure_(std::move(failure)),
        explanation_(std::move(explanation)) {}

  const Provenance& provenance() const { return provenance_; }

  // Returns the model, or rethrows the error if the model failed to open. `need` says how complete the model must be.
  // For example, with Need::kEveryWeight this throws if the reader had to skip a weight.
  const Model& model(Need need) const {
    if (failure_) std::rethrow_exception(failure_);
    Require(need, model_.skipped, provenance_.name());
    return model_;
  }

  // Like model(), but never throws. For callers that report the error and any skipped tensors or files themselves, and
  // then carry on.
  Outcome Inspect() const { return {model_, explanation_, failure_}; }

 private:
  Model model_;
  Provenance provenance_;
  std::exception_ptr failure_;
  std::string explanation_;
};

using OpenedPtr = std::shared_ptr<const Opened>;

}  // namespace tensormount
