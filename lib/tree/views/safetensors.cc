// NAME.safetensors for each tensor; and model.safetensors with all of them, beside what from_pretrained needs too.
#include "formats/safetensors.h"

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

std::string Objection(const Tensor& tensor, const std::string& /*stem*/) {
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
    return FileOf({&tensor, 1}, input.runtime);
  });
}

std::string ObjectionInWhole(const Tensor& tensor, const std::string& stem) {
  return stem != FileStem(tensor.name) ? "its name is used twice" : Objection(tensor, stem);
}

DirectoryPtr MakeWhole(const ViewInput& input) {
  const Model& model = *input.model;
  // from_pretrained would fill a missing weight with random numbers, and only warn.
  bool is_whole = std::ranges::all_of(model.skipped, &Skipped::is_incidental);
  for (size_t index = 0; is_whole && index < model.tensors.size(); ++index) {
    is_whole = ObjectionInWhole(model.tensors[index], (*input.names)[index]).empty();
  }

  const auto directory = std::make_shared<FixedDirectory>();
  if (is_whole) directory->Add("model.safetensors", [input] { return FileOf(input.model->tensors, input.runtime); });
  for (const char* name : kLoaderFiles) {
    try {
      if (model.folder && model.folder->Find(name)) {
        Node file = ViewFile(model.folder->Open(name));
        file.origin = file.data->attributes();
        file.origin.mode |= 0444 & ~model.attributes.mode;  // What the weights withhold too is up to umask=.
        directory->Add(name, [file] { return file; });
      }
    } catch (const SystemError&) {
      // Not ours to read.
    }
  }
  return directory;
}

}  // namespace

const View kSafetensorsView = {"safetensors", Objection, MakeOneEach};
const View kModelView = {"model", ObjectionInWhole, MakeWhole};

}  // namespace tensormount
