#pragma once

#include "derive/dequantize/weights.h"

// What the schemes that store FP8 and FP4 share.
namespace tensormount::derive {

// The elements that share one power of two in the MX formats.
inline constexpr uint64_t kMxBlock = 32;

// The elements that share each value of `scale`: all, a row, or one of `blocks`, which are tried first. Refuses a scale
// of another shape, saying that `wanted` should be there.
Group GroupOfScale(const Recipe& recipe, const Tensor& scale, std::vector<Group> blocks = {},
                   std::string_view wanted = "one scale, or one for each row");

// `codes` times one scale, or one for each index of its first axis, which is the output of a matrix or a convolution.
Tensor ScaledByOutput(const Tensor& codes, const Tensor& scale, const DType& dtype, Runtime& runtime);

// For a model that does not give its block size: 128x128, or 1x32 for E8M0 scales, if `scale` has exactly one value for
// each such block of `codes` and no block is cut short. Shapes cannot tell the size of blocks that are cut.
std::vector<Group> UsualBlocks(const Tensor& codes, const Tensor& scale);

// Why an FP8 tensor of the model may have a scale although none that we know is there, or nothing.
std::string WhyFp8MayBeScaled(const Model& model, const Config& settings);

// Puts every FP8 tensor, with its scale, or as a plain cast if it can have none.
void UndoFp8(Weights& weights, const Config& settings);

// For bytes that each hold two E2M1 values.
Recipe Fp4Recipe(const Tensor& bytes, Runtime& runtime);

// The same with ModelOpt's two scales: FP8 for each 16 values, and a float for the tensor. Both multiply.
Recipe Nvfp4Recipe(const Tensor& bytes, const Tensor& block_scales, const Tensor& tensor_scale, Runtime& runtime);

}  // namespace tensormount::derive
