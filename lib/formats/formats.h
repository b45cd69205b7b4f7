#pragma once

// The lists of all supported formats.

#include <array>

#include "formats/archive.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/format.h"

namespace tensormount {

extern const Format kDcpRecords, kGguf, kNpy, kSbgli1, kSdnb, kZip, kZipOfFiles, kHdf5, kHdf5AfterUserBlock, kTfLite,
    kLegacyPyTorch, kMarian, kCTranslate2, kSafetensors, kPyTorchTar, kTar, kOllamaManifest, kKerasIndex, kShardIndex,
    kTensorBundle, kSavedModel, kFrozenGraph, kOnnx, kFlax, kPlainPickle, kFlatBuffer;
extern const CheckpointFormat kDcp, kDcpSafetensors, kByRank, kZero, kOrbax, kExtractedTree;
extern const ArchiveFormat kPyTorch, kExportedProgram, kNpz, kSdz;

// Every supported format, in the order tried. Formats with more distinctive signatures come first.
inline constexpr std::array kFormats = {&kDcpRecords,
                                        &kPyTorchTar,
                                        &kTar,
                                        &kGguf,
                                        &kNpy,
                                        &kSbgli1,
                                        &kSdnb,
                                        &kZip,
                                        &kZipOfFiles,
                                        &kHdf5,
                                        &kTfLite,
                                        &kLegacyPyTorch,
                                        &kMarian,
                                        &kCTranslate2,
                                        &kSafetensors,
                                        &kOllamaManifest,
                                        &kKerasIndex,
                                        &kShardIndex,
                                        &kHdf5AfterUserBlock,
                                        &kTensorBundle,
                                        &kSavedModel,
                                        &kFrozenGraph,
                                        &kOnnx,
                                        &kFlax,
                                        &kPlainPickle,
                                        &kFlatBuffer};
inline constexpr std::array kArchiveFormats = {&kPyTorch, &kExportedProgram, &kNpz, &kSdz};
inline constexpr std::array kCheckpointFormats = {&kDcp, &kDcpSafetensors, &kZero, &kByRank, &kOrbax, &kExtractedTree};

}  // namespace tensormount
