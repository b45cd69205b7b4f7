#pragma once

// Decodes the ggml types whose lookup tables only libggml has. The library is loaded on first use.

#include "model/dtype.h"

namespace tensormount::ggml {

// Why libggml cannot decode `dtype`, or an empty string if it can.
std::string WhyLibraryLacks(const DType& dtype);
// Call this only for a type for which WhyLibraryLacks returns an empty string.
void WidenByLibrary(uint32_t id, const uint8_t* in, size_t count, float* out);

}  // namespace tensormount::ggml
