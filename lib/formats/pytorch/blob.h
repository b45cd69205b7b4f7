#pragma once

// Decodes the byte strings in a pickle, which older protocols store as escaped or UTF-8 text.

#include "formats/pytorch/pickle.h"
#include "source/runtime.h"

namespace tensormount::pickle {

// Decodes `stored` to raw bytes.
std::string Decoded(std::string_view stored, Blob::Encoding encoding);

// Returns a random-access source of the blob's decoded bytes. If the caller gives the decoded `size`, nothing is read
// yet, and a wrong size makes a later read fail.
SourcePtr Decoded(const Blob& blob, std::optional<uint64_t> size, Runtime& runtime);

// The content of a bytes, bytearray or Python 2 str value, or nullopt for any other value.
std::optional<Blob> BlobOf(const Value& value, const std::string& file);

// Like BlobOf, but also accepts a Python str, and returns the decoded bytes. Returns nullopt if the value takes more
// than `most` bytes in the pickle.
std::optional<std::string> BytesOf(const Value& value, uint64_t most);

}  // namespace tensormount::pickle
