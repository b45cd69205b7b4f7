#include "open/single_file.h"

#include <fmt/core.h>

#include <unordered_map>

#include "base/wording.h"
#include "formats/format.h"
#include "formats/read_model.h"
#include "open/standard_names.h"
#include "source/compose.h"

namespace tensormount {
namespace {

// Returns an empty model if the file does not open.
Model ReadSingleFile(const FolderPtr& folder, const std::string& name, Runtime& runtime) try {
  return ReadModel({folder, name, folder->Open(name), runtime});
} catch (const Error& failure) {
  failure.RethrowUnless(kProblemWithFile);
  return {};
}

}  // namespace

void CompareWithSingleFile(const FolderPtr& folder, const std::string& index, Model& model, Runtime& runtime) {
  const std::optional<std::string> single = SingleFileOf(index);
  if (!single || !folder->Find(*single) ||
      std::ranges::count(model.files, folder->Describe(*single), &ModelFile::name) > 0)
    return;
  const Error disagreement(
      kAmbiguous, folder->Describe(""),
      fmt::format("{} and {} are different models, and loaders disagree on which to take", *single, index),
      {"move the stale one away, or choose one with ", Term::kModelOption});
  const Model single_model = ReadSingleFile(folder, *single, runtime);
  if (single_model.tensors.size() != model.tensors.size()) throw Error(disagreement);
  std::unordered_map<std::string_view, const Tensor*> by_name;
  for (const Tensor& tensor : single_model.tensors) by_name.emplace(tensor.name, &tensor);
  for (Tensor& tensor : model.tensors) {
    const Tensor* twin = by_name[tensor.name];
    if (twin == nullptr || *twin->dtype != *tensor.dtype || twin->shape != tensor.shape ||
        twin->data->size() != tensor.data->size()) {
      throw Error(disagreement);
    }
    tensor.data = Compared(tensor.data, {twin->data}, [disagreement](const Source&) { return Error(disagreement); });
  }
  std::ranges::copy(single_model.files, std::back_inserter(model.inputs));
}

}  // namespace tensormount
