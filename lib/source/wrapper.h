#pragma once

// Handles gzip or zstd compression around a whole file, detected by content.

#include "source/bomb_guard.h"
#include "source/decoder.h"
#include "source/runtime.h"

namespace tensormount {

// The decompressed contents of `file`, or `file` itself if it is not compressed.
SourcePtr Unwrap(const SourcePtr& file, Runtime& runtime, const ReadDeclaredSize& read_declared_size = nullptr);

// Returns up to `size` bytes from the start of Unwrap(file). Unlike Unwrap, it does not decompress the whole file.
Bytes PeekUnwrapped(const SourcePtr& file, size_t size);

bool IsWrapped(const SourcePtr& file);

// The extensions that gzip and zstd add to a file's name.
inline constexpr std::array<std::string_view, 2> kWrapperSuffixes = {".gz", ".zst"};
std::string WithoutWrapperSuffix(std::string name);

}  // namespace tensormount
