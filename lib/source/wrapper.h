#pragma once

#include "source/bomb_guard.h"
#include "source/decoder.h"
#include "source/runtime.h"

// gzip and zstd around a whole file, told by content.
namespace tensormount {

// What `file` holds: itself, unless it is wrapped.
SourcePtr Unwrap(const SourcePtr& file, Runtime& runtime, const Claim& claim = nullptr);

// Up to `size` bytes from the start of Unwrap(file), without the pass over all of it.
Bytes PeekUnwrapped(const SourcePtr& file, size_t size);

bool IsWrapped(const SourcePtr& file);

// What gzip and zstd add to a file's name.
inline constexpr std::array<std::string_view, 2> kWrapperSuffixes = {".gz", ".zst"};
std::string WithoutWrapperSuffix(std::string name);

}  // namespace tensormount
