// Implements two folders. views/safetensors/ has a NAME.safetensors for each tensor. views/model/ has one
// model.safetensors with all the tensors, and the configuration files that from_pretrained needs.
#include "formats/safetensors/safetensors.h"

#include "formats/writer.h"
#include "source/compose.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

std::string WhyUnsupportedInSafetensors(const Tensor& tensor, const std::string& /*stem*/) {
  const std::string reason = kSafetensorsRule.WhyUnsupported(tensor);
  return reason.empty() ? kSafetensorsWriter.why_unsupported({tensor.name, &dtypes::kU8, {0}, tensor.data}) : reason;
}

Node FileOf(std::span<const Tensor> tensors, Runtime& runtime) {
  std::vector<Tensor> held;
  for (const Tensor& tensor : tensors) held.push_back(kSafetensorsRule.Apply(tensor, runtime));
  const MetadataEntry for_older_transformers{"format", "pt"};
  return ViewFile(SafetensorsFile(held, {&for_older_transformers, 1}));
}

DirectoryPtr MakeOneEach(const ViewInput& input) {
  return DirectoryOfTensors(input, kSafetensorsView, ".safetensors", [input](const Tensor& tensor) {
    return FileOf({&tensor, 1}, *input.runtime);
  });
}

std::string WhyUnsupportedInWhole(const Tensor& tensor, const std::string& stem) {
  return stem != FileStem(tensor.name) ? "its name is used twice" : WhyUnsupportedInSafetensors(tensor, stem);
}

DirectoryPtr MakeWhole(const ViewInput& input) {
  const Provenance& provenance = input.opened->provenance();
  const auto directory = std::make_shared<FixedDirectory>();
  if (HasEveryWeight(input, kModelView))
    directory->Add("model.safetensors", [input] { return FileOf(input.model->tensors, *input.runtime); });
  for (const char* name : kConfigurationFiles) {
    try {
      if (const SourcePtr data = input.model->configuration.Open(name)) {
        Node file = ViewFile(data);
        file.attributes = file.data->attributes();
        // Keep only the read restrictions that this file has and the weight files lack. The weight files' restrictions
        // already apply to the whole mount. Repeating them here would stop the user from lifting them with umask=.
        file.attributes.mode |= 0444 & ~provenance.attributes.mode;
        const Configuration& configuration = input.model->configuration;
        const auto original = std::make_shared<FolderEntry>(
            configuration.changed.contains(name) ? FolderEntry() : configuration.folder->Find(name).value());
        file.original = original.get();
        directory->Add(name, [file, original] { return file; });
      }
    } catch (const Error& failure) {
      failure.RethrowUnless({kRefused, kUnsupported});
      // The file cannot be opened. List it anyway and make its reads fail, because a loader would silently use default
      // settings if the file were missing.
      const auto fail = [why = std::current_exception()]() -> SourcePtr { std::rethrow_exception(why); };
      directory->Add(name, [name, fail] { return ViewFile(Deferred(1, name, fail)); });
    }
  }
  return directory;
}

}  // namespace

const View kSafetensorsView = {"safetensors", WhyUnsupportedInSafetensors, MakeOneEach};
const View kModelView = {"model", WhyUnsupportedInWhole, MakeWhole};

}  // namespace tensormount
