#pragma once

// Helpers shared by the quantisation schemes that store FP8 or FP4.

#include "derive/dequantize/weights.h"

namespace tensormount::derive {

// The number of elements that share one power-of-two scale in the MX formats.
inline constexpr uint64_t kMxBlock = 32;

// Infers from the shape of `scale` which elements share each of its values. It tries the block sizes in `blocks`, then
// one scale for the whole tensor, then one for each row. If none fits, it throws an error which says that `wanted` was
// expected.
Group GroupOfScale(const Recipe& recipe, const Tensor& scale, std::vector<Group> blocks = {},
                   std::string_view wanted = "one scale, or one for each row");

// Multiplies `codes` by a single scale, or by one scale for each output channel (the first axis).
Tensor ScaledByOutput(const Tensor& codes, const Tensor& scale, const DType& dtype, Runtime& runtime);

// Guesses the block size for a model that does not declare it: 128x128, or 1x32 for E8M0 scales. Returns nothing unless
// `scale` has exactly one value for each block and the blocks divide the matrix evenly, because shapes alone cannot
// determine the size of partial blocks.
std::vector<Group> GuessBlockSize(const Tensor& codes, const Tensor& scale);

// Returns why an FP8 tensor with no recognised scale might still need one, or an empty string if it is safe to use the
// values unscaled.
std::string WhyFp8MayBeScaled(const Model& model, const Config& settings);

// Dequantises every FP8 tensor by multiplying it by its scale. If a tensor has no scale, and nothing suggests that one
// is missing, the tensor is simply cast to the output type.
void UndoFp8(Weights& weights, const Config& settings);

// Returns a `Recipe` that decodes `bytes`, each of which holds two FP4 (E2M1) values. The caller adds the scales.
Recipe Fp4Recipe(const Tensor& bytes, Runtime& runtime);

// Like Fp4Recipe, but also multiplies by ModelOpt's two scales: an FP8 scale for every 16 values, and a float scale for
// the tensor.
Recipe Nvfp4Recipe(const Tensor& bytes, const Tensor& block_scales, const Tensor& tensor_scale, Runtime& runtime);

}  // namespace tensormount::derive
