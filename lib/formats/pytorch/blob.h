#pragma once

// Decodes the byte strings in a pickle, which older protocols store as escaped or UTF-8 text.

#include "formats/pytorch/pickle.h"
#include "source/runtime.h"

namespace tensormount::pickle {

// Decodes `stored` to raw bytes.
std::string Decoded(std::string_view stored, Blob::Encoding encoding);

// Decodes a blob with random access. If `size` is given, nothing is read yet, and a later read fails if it is wrong.
SourcePtr Decoded(const Blob& blob, std::optional<uint64_t> size, Runtime& runtime);

// The content of a bytes, bytearray or Python 2 str value, or nullopt for any other value.
std::optional<Blob> BlobOf(const Value& value, const std::string& file);

// Like BlobOf, but also accepts a text, and returns the decoded bytes. Returns nullopt if more than `most` bytes are
// stored.
std::optional<std::string> BytesOf(const Value& value, uint64_t most);

}  // namespace tensormount::pickle
