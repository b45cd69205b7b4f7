#pragma once

// Decoders from ggml's block types to float32.

#include "model/floats.h"

namespace tensormount::ggml {

Widen WidenQ4Zero, WidenQ4One, WidenQ5Zero, WidenQ5One, WidenQ8Zero, WidenQ2K, WidenQ3K, WidenQ4K, WidenQ5K, WidenQ6K,
    WidenIq4Nl, WidenIq4Xs, WidenTq1, WidenTq2, WidenMxfp4, WidenNvfp4;

}  // namespace tensormount::ggml
