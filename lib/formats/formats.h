#pragma once

#include <array>

#include "formats/format.h"

namespace tensormount {

extern const Format kSbgli1, kSafetensors, kShardIndex, kMarian, kFlatBuffer;

// Every format that is read, in the order tried: the surer a format's signature, the earlier it comes.
inline constexpr std::array kFormats = {&kSbgli1, &kMarian, &kSafetensors, &kShardIndex, &kFlatBuffer};

}  // namespace tensormount
