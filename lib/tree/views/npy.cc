// Implements views/npy/, which has a NAME.npy for each tensor, for numpy.load.
#include <fmt/ranges.h>

#include "formats/numpy/array.h"
#include "model/limits.h"
#include "source/compose.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

std::string WhyUnsupportedInNpy(const Tensor& tensor, const std::string& /*stem*/) {
  return tensor.shape.size() > kMaxDimensions ? "it has too many dimensions" : kNumPyRule.WhyUnsupported(tensor);
}

Node NpyFile(const Tensor& tensor) {
  std::string header("\x93NUMPY\1\0", 8);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  tensor.dtype->block_bytes == 1 ? '|' : '<', CodeOfType(kNumPyTypes, tensor.dtype).value(),
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  const size_t before = header.size() + sizeof(uint16_t);
  text.resize(RoundUp(before + text.size() + 1, 64) - before - 1, ' ');
  Append<uint16_t>(header, text.size() + 1);
  return ViewFile(Concat({Literal(header + text + "\n"), tensor.data}));
}

DirectoryPtr MakeNpy(const ViewInput& input) {
  return DirectoryOfTensors(input, kNpyView, ".npy", [input](const Tensor& tensor) {
    return NpyFile(kNumPyRule.Apply(tensor, *input.runtime));
  });
}

}  // namespace

const View kNpyView = {"npy", WhyUnsupportedInNpy, MakeNpy};

}  // namespace tensormount
