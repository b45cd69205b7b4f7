// Implements views/f32/, which has one file of raw float32 values for each tensor.
#include "model/values.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

std::string WhyUnsupportedInF32(const Tensor& tensor, const std::string& /*stem*/) { return WhyNotWeights(tensor); }

DirectoryPtr MakeF32(const ViewInput& input) {
  return DirectoryOfTensors(input, kF32View, "", [input](const Tensor& tensor) {
    return ViewFile(CastTo(dtypes::kF32, tensor, *input.runtime).data);
  });
}

}  // namespace

const View kF32View = {"f32", WhyUnsupportedInF32, MakeF32};

}  // namespace tensormount
