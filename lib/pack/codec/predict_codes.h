#pragma once

// Predicts ggml's quantised blocks from a more precise copy of the same weights. A quantiser searches for good scales,
// but then simply rounds each weight. So the pack stores the scales, and predicts each quantised value by repeating
// that rounding.

#include "pack/codec/predict.h"

namespace tensormount::pack {

extern const Predictor kQ8ZeroPredictor, kQ4ZeroPredictor, kQ4OnePredictor, kQ5ZeroPredictor, kQ5OnePredictor,
    kQ2KPredictor, kQ3KPredictor, kQ4KPredictor, kQ5KPredictor, kQ6KPredictor;

}  // namespace tensormount::pack
