#pragma once

#include "formats/pytorch/pickle.h"
#include "source/runtime.h"

// Bytes as a pickle spells them.
namespace tensormount::pickle {

std::string Decoded(std::string_view stored, Blob::Encoding encoding);

// The same at any offset. With a `size`, nothing is read yet, and a read fails if that is wrong.
SourcePtr Decoded(const Blob& blob, std::optional<uint64_t> size, Runtime& runtime);

// What a value of bytes, a bytearray or Python 2's str holds. None for any other value.
std::optional<Blob> BlobOf(const Value& value, const std::string& file);

// The same or a text, if it is stored in at most `most` bytes.
std::optional<std::string> BytesOf(const Value& value, uint64_t most);

}  // namespace tensormount::pickle
