#pragma once

#include <array>

#include "formats/archive.h"
#include "formats/format.h"

namespace tensormount {

extern const Format kGguf, kNpy, kSbgli1, kSdnb, kZip, kLegacyPyTorch, kMarian, kSafetensors, kShardIndex, kOnnx,
    kFlatBuffer;
extern const ArchiveFormat kPyTorch, kNpz, kSdz;

// Every format that is read, in the order tried: the surer a format's signature, the earlier it comes.
inline constexpr std::array kFormats = {&kGguf,   &kNpy,         &kSbgli1,     &kSdnb, &kZip,       &kLegacyPyTorch,
                                        &kMarian, &kSafetensors, &kShardIndex, &kOnnx, &kFlatBuffer};
inline constexpr std::array kArchiveFormats = {&kPyTorch, &kNpz, &kSdz};

}  // namespace tensormount
