#pragma once

#include "model/dtype.h"

// The types whose tables only ggml has. Its library is loaded when one of them is first wanted.
namespace tensormount::ggml {

std::string WhyLibraryLacks(const DType& dtype);
// Only for a type that it does not lack.
void WidenByLibrary(uint32_t id, const uint8_t* in, size_t count, float* out);

}  // namespace tensormount::ggml
