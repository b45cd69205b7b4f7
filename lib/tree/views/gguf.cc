// Implements views/gguf/model.gguf, which holds every tensor and the metadata.
#include "formats/gguf/ggml_types.h"
#include "formats/gguf/writer.h"
#include "formats/writer.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

constexpr TypeRule kGgufRule = {[](const DType& dtype) { return ggml::IdOf(dtype).has_value(); }};

std::string WhyUnsupportedInGgufView(const Tensor& tensor, const std::string& stem) {
  if (stem != FileStem(tensor.name)) return "its name is used twice";
  const bool would_round = tensor.dtype->kind == dtypes::kUnsigned && tensor.dtype->block_bytes >= 4;
  return would_round ? kGgufWriter.why_unsupported(tensor) : kGgufRule.WhyUnsupported(tensor);
}

Node WholeGguf(const Model& model, Runtime& runtime) {
  if (model.verbatim && model.format == kGgufWriter.name) return ViewFile(model.verbatim);
  std::vector<Tensor> held;
  for (const Tensor& tensor : model.tensors) {
    if (kGgufRule.WhyUnsupported(tensor).empty()) held.push_back(kGgufRule.Apply(tensor, runtime));
  }
  for (const std::string& caution : kGgufWriter.cautions(model)) runtime.Warn("views/gguf: " + caution);
  return ViewFile(GgufFile(held, model.metadata));
}

DirectoryPtr MakeGguf(const ViewInput& input) {
  const auto directory = std::make_shared<FixedDirectory>();
  if (HasEveryWeight(input, kGgufView))
    directory->Add("model.gguf", [input] { return WholeGguf(*input.model, *input.runtime); });
  return directory;
}

}  // namespace

const View kGgufView = {"gguf", WhyUnsupportedInGgufView, MakeGguf};

}  // namespace tensormount
