// NAME.safetensors for each tensor; and model.safetensors with all of them, beside what from_pretrained needs too.
#include "formats/safetensors/safetensors.h"

#include "formats/writer.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

// By exact name: a model's folder may be anybody's Downloads.
constexpr std::array kLoaderFiles = {"config.json",
                                     "generation_config.json",
                                     "adapter_config.json",
                                     "preprocessor_config.json",
                                     "processor_config.json",
                                     "tokenizer.json",
                                     "tokenizer_config.json",
                                     "tokenizer.model",
                                     "special_tokens_map.json",
                                     "added_tokens.json",
                                     "vocab.json",
                                     "vocab.txt",
                                     "merges.txt",
                                     "spiece.model",
                                     "sentencepiece.bpe.model",
                                     "spm.model",
                                     "source.spm",
                                     "target.spm",
                                     "normalizer.json",
                                     "chat_template.jinja",
                                     "chat_template.json"};

std::string SafetensorsObjection(const Tensor& tensor, const std::string& /*stem*/) {
  const std::string objection = kSafetensorsRule.Objection(tensor);
  return objection.empty() ? kSafetensorsWriter.objection({tensor.name, &dtypes::kU8, {0}, tensor.data}) : objection;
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

std::string ObjectionInWhole(const Tensor& tensor, const std::string& stem) {
  return stem != FileStem(tensor.name) ? "its name is used twice" : SafetensorsObjection(tensor, stem);
}

DirectoryPtr MakeWhole(const ViewInput& input) {
  const Provenance& provenance = input.opened->provenance();
  // from_pretrained would fill a missing weight with random numbers, and only warn.
  const bool is_whole = FindShortfall(OmissionsOf(input, kModelView), Need::kEveryWeight) == nullptr;
  const auto directory = std::make_shared<FixedDirectory>();
  if (is_whole) directory->Add("model.safetensors", [input] { return FileOf(input.model->tensors, *input.runtime); });
  for (const char* name : kLoaderFiles) {
    try {
      if (provenance.folder && provenance.folder->Find(name)) {
        Node file = ViewFile(provenance.folder->Open(name));
        file.attributes = file.data->attributes();
        file.attributes.mode |= 0444 & ~provenance.attributes.mode;  // What the weights withhold too is up to umask=.
        directory->Add(name, [file] { return file; });
      }
    } catch (const Error& failure) {
      failure.RethrowUnless({kRefused, kUnsupported});  // Not ours to read, or no file.
      input.runtime->Warn("views/model goes without it: " + input.runtime->Explain(failure));
    }
  }
  return directory;
}

}  // namespace

const View kSafetensorsView = {"safetensors", SafetensorsObjection, MakeOneEach};
const View kModelView = {"model", ObjectionInWhole, MakeWhole};

}  // namespace tensormount
