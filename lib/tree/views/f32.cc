// NAME: the values as raw float32.
#include "model/values.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

std::string F32Objection(const Tensor& tensor, const std::string& /*stem*/) { return WhyNotWeights(tensor); }

DirectoryPtr MakeF32(const ViewInput& input) {
  return DirectoryOfTensors(input, kF32View, "", [input](const Tensor& tensor) {
    return ViewFile(CastTo(dtypes::kF32, tensor, *input.runtime).data);
  });
}

}  // namespace

const View kF32View = {"f32", F32Objection, MakeF32};

}  // namespace tensormount
