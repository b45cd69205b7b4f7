#pragma once

#include "pack/codec/predict.h"

// Predicts bytes that have only moved, and floats. The chunk is stored as its difference from the guess, if it has any.
namespace tensormount::pack {

extern const Predictor kBytePredictor, kF32Predictor, kF16Predictor, kBF16Predictor, kF8E4M3Predictor, kF8E5M2Predictor;

}  // namespace tensormount::pack
