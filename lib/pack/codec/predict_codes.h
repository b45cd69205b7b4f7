#pragma once

// Predicts ggml's quantised blocks. A quantiser searches for good scales but then simply rounds each weight. So the
// scales are stored, and each quantised value is predicted by rounding the source weight again.

#include "pack/codec/predict.h"

namespace tensormount::pack {

extern const Predictor kQ8ZeroPredictor, kQ4ZeroPredictor, kQ4OnePredictor, kQ5ZeroPredictor, kQ5OnePredictor,
    kQ2KPredictor, kQ3KPredictor, kQ4KPredictor, kQ5KPredictor, kQ6KPredictor;

}  // namespace tensormount::pack
