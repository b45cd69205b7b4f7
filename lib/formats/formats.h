#pragma once

#include <array>

#include "formats/archive.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"

namespace tensormount {

extern const Format kGguf, kNpy, kSbgli1, kSdnb, kZip, kLegacyPyTorch, kMarian, kSafetensors, kShardIndex, kOnnx,
    kFlatBuffer, kDcpRecords;
extern const CheckpointFormat kDcp, kDcpSafetensors, kByRank, kZero, kExtractedTree;
extern const ArchiveFormat kPyTorch, kNpz, kSdz;

// Every format that is read, in the order tried: the surer a format's signature, the earlier it comes.
inline constexpr std::array kFormats = {&kDcpRecords,    &kGguf,   &kNpy,         &kSbgli1,     &kSdnb, &kZip,
                                        &kLegacyPyTorch, &kMarian, &kSafetensors, &kShardIndex, &kOnnx, &kFlatBuffer};
inline constexpr std::array kArchiveFormats = {&kPyTorch, &kNpz, &kSdz};
inline constexpr std::array kCheckpointFormats = {&kDcp, &kDcpSafetensors, &kZero, &kByRank, &kExtractedTree};

}  // namespace tensormount
