// Implements views/accelerate/: an index.json and a NAME.dat for each tensor, for accelerate's OffloadedWeightsLoader.
#include "base/json.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

constexpr TypeRule kRule = {[](const DType& dtype) { return dtype == dtypes::kBF16 || kNumPyRule.has(dtype); }};

std::string WhyUnsupportedInAccelerate(const Tensor& tensor, const std::string& /*stem*/) {
  return tensor.data->size() == 0 ? "an empty file cannot be mapped" : kRule.WhyUnsupported(tensor);
}

std::string Index(const ViewInput& input) {
  std::string entries;
  for (size_t index = 0; index < input.names->size(); ++index) {
    const Tensor& tensor = input.model->tensors[index];
    const std::string stem = (*input.names)[index];
    if (!WhyUnsupportedInAccelerate(tensor, stem).empty()) continue;
    const Json entry = {{"dtype", NumPyName(kRule.has(*tensor.dtype) ? *tensor.dtype : dtypes::kF32)},
                        {"shape", tensor.shape}};
    entries += (entries.empty() ? "\n  " : ",\n  ") + OneLine(stem) + ": " + OneLine(entry);
  }
  return "{" + entries + "\n}\n";
}

DirectoryPtr MakeAccelerate(const ViewInput& input) {
  const auto index = std::make_shared<FixedDirectory>();
  index->AddText("index.json", [input] { return Index(input); });
  return DirectoryOfTensors(
      input, kAccelerateView, ".dat",
      [input](const Tensor& tensor) { return ViewFile(kRule.Apply(tensor, *input.runtime).data); }, index);
}

}  // namespace

const View kAccelerateView = {"accelerate", WhyUnsupportedInAccelerate, MakeAccelerate};

}  // namespace tensormount
