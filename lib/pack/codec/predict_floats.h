#pragma once

// Predicts floats from the same weights in another type, and raw bytes from the same bytes in another position or
// order. Any difference from the prediction is stored as a delta.

#include "pack/codec/predict.h"

namespace tensormount::pack {

extern const Predictor kBytePredictor, kF32Predictor, kF16Predictor, kBF16Predictor, kF8E4M3Predictor, kF8E5M2Predictor;

}  // namespace tensormount::pack
