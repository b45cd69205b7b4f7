#pragma once

// Coding::Predicted for floats and raw bytes. Floats are predicted by converting another copy of the same weights, for
// example F32 to BF16. Raw bytes are predicted by copying them from elsewhere, possibly with rows reordered. Any
// difference from the prediction is stored as a delta.

#include "pack/codec/predict.h"

namespace tensormount::pack {

extern const Predictor kBytePredictor, kF32Predictor, kF16Predictor, kBF16Predictor, kF8E4M3Predictor, kF8E5M2Predictor;

}  // namespace tensormount::pack
