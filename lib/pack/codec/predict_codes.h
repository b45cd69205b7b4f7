#pragma once

#include "pack/codec/predict.h"

// Predicts ggml's quantised blocks. A quantiser searches for its scales, but then only rounds, so the scales are stored
// and each code is guessed by rounding again.
namespace tensormount::pack {

extern const Predictor kQ8ZeroPredictor, kQ4ZeroPredictor, kQ4OnePredictor, kQ5ZeroPredictor, kQ5OnePredictor,
    kQ2KPredictor, kQ3KPredictor, kQ4KPredictor, kQ5KPredictor, kQ6KPredictor;

}  // namespace tensormount::pack
