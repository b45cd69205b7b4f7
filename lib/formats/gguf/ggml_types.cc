#include "formats/gguf/ggml_types.h"

#include <map>

#include "formats/gguf/ggml_values.h"
#include "formats/gguf/libggml.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount::ggml {
namespace {

using dtypes::kQuantised;

constexpr TypeCode<uint32_t> kPlain[] = {{0, &dtypes::kF32},  {1, &dtypes::kF16},  {24, &dtypes::kI8},
                                         {25, &dtypes::kI16}, {26, &dtypes::kI32}, {27, &dtypes::kI64},
                                         {28, &dtypes::kF64}, {30, &dtypes::kBF16}};

struct Blocked {
  uint32_t id;
  DType dtype;
};

template <uint32_t kId>
constexpr Blocked FromLibrary(std::string_view name, uint32_t block_bytes) {
  constexpr auto kWiden = [](const uint8_t* in, size_t count, float* out) { WidenByLibrary(kId, in, count, out); };
  return {kId, {name, kQuantised, block_bytes, 256, kWiden, WhyLibraryLacks}};
}

constexpr Blocked kBlocked[] = {
    {2, {"Q4_0", kQuantised, 18, 32, WidenQ4Zero}},
    {3, {"Q4_1", kQuantised, 20, 32, WidenQ4One}},
    {6, {"Q5_0", kQuantised, 22, 32, WidenQ5Zero}},
    {7, {"Q5_1", kQuantised, 24, 32, WidenQ5One}},
    {8, {"Q8_0", kQuantised, 34, 32, WidenQ8Zero}},
    {9, {"Q8_1", kQuantised, 36, 32}},
    {10, {"Q2_K", kQuantised, 84, 256, WidenQ2K}},
    {11, {"Q3_K", kQuantised, 110, 256, WidenQ3K}},
    {12, {"Q4_K", kQuantised, 144, 256, WidenQ4K}},
    {13, {"Q5_K", kQuantised, 176, 256, WidenQ5K}},
    {14, {"Q6_K", kQuantised, 210, 256, WidenQ6K}},
    {15, {"Q8_K", kQuantised, 292, 256}},
    FromLibrary<16>("IQ2_XXS", 66),
    FromLibrary<17>("IQ2_XS", 74),
    FromLibrary<18>("IQ3_XXS", 98),
    FromLibrary<19>("IQ1_S", 50),
    {20, {"IQ4_NL", kQuantised, 18, 32, WidenIq4Nl}},
    FromLibrary<21>("IQ3_S", 110),
    FromLibrary<22>("IQ2_S", 82),
    {23, {"IQ4_XS", kQuantised, 136, 256, WidenIq4Xs}},
    FromLibrary<29>("IQ1_M", 56),
    {34, {"TQ1_0", kQuantised, 54, 256, WidenTq1}},
    {35, {"TQ2_0", kQuantised, 66, 256, WidenTq2}},
    {39, {"MXFP4", kQuantised, 17, 32, WidenMxfp4}},
    {40, {"NVFP4", kQuantised, 36, 64, WidenNvfp4}},
    {41, {"Q1_0", kQuantised, 18, 128}},
    {42, {"Q2_0", kQuantised, 18, 64}},
};

}  // namespace

const DType* TypeOf(uint32_t id) {
  const auto* blocked = std::ranges::find(kBlocked, id, &Blocked::id);
  return blocked != std::end(kBlocked) ? &blocked->dtype : TypeOfCode(kPlain, id);
}

const DType* TypeNamed(std::string_view name) {
  const auto* blocked = std::ranges::find(kBlocked, name, [](const Blocked& one) { return one.dtype.name; });
  return blocked != std::end(kBlocked) ? &blocked->dtype : nullptr;
}

std::optional<uint32_t> IdOf(const DType& dtype) {
  const auto* blocked = std::ranges::find(kBlocked, dtype, &Blocked::dtype);
  return blocked != std::end(kBlocked) ? blocked->id : CodeOfType(kPlain, &dtype);
}

void SetFileType(const DType& dtype, std::vector<MetadataEntry>& metadata) {
  for (MetadataEntry& entry : metadata) {
    if (entry.key != "general.file_type" || entry.type != "u32") continue;
    entry.value = dtype == dtypes::kF32 ? "0" : dtype == dtypes::kF16 ? "1" : "32";
  }
}

SourcePtr FromBigEndianFile(SourcePtr data, const DType& dtype) {
  if (dtype.kind != kQuantised) return FromBigEndian(std::move(data), dtype);
  // The byte offsets of the 16-bit scales in each block type, as in ggml's own endianness converter.
  static const std::map<std::string_view, std::vector<uint32_t>> kScales = {
      {"Q4_0", {0}}, {"Q8_0", {0}}, {"Q4_K", {0, 2}}, {"Q6_K", {208}}, {"MXFP4", {}}, {"NVFP4", {}}};
  const auto known = kScales.find(dtype.name);
  if (known == kScales.end()) return nullptr;
  const auto swap = [&scales = known->second, size = dtype.block_bytes](const uint8_t* in, size_t blocks,
                                                                        uint8_t* out) {
    std::memcpy(out, in, blocks * size);
    for (; blocks > 0; --blocks, out += size) {
      for (const uint32_t at : scales) std::swap(out[at], out[at + 1]);
    }
  };
  return Convert(std::move(data), {"swap " + std::string(dtype.name), dtype.block_bytes, dtype.block_bytes, swap});
}

}  // namespace tensormount::ggml
