#pragma once

// Cache keys, and how to build them.

#include <concepts>
#include <string>
#include <string_view>

#include "base/hash.h"

namespace tensormount {

// A cache key is a hash of every input that determines the cached bytes. The hash is SHA-256, so a crafted model cannot
// collide with another model's cache entries.
using Key = Digest;

struct KeyHash {
  size_t operator()(const Key& key) const { return Load<size_t>(key.data()); }
};

class KeyBuilder {
 public:
  KeyBuilder& Add(std::integral auto number) {
    Append<uint64_t>(text_, static_cast<uint64_t>(number));
    return *this;
  }
  KeyBuilder& Add(std::string_view text) {
    Add(text.size());
    text_ += text;
    return *this;
  }
  KeyBuilder& Add(const Digest& digest) { return Add(AsText(digest)); }
  Key Finish() const { return Sha256::Of(AsBytes(text_)); }

 private:
  std::string text_;
};

// `kind` is a namespace, which keeps keys made for different purposes from colliding.
Key MakeKey(std::string_view kind, const auto&... parts) {
  KeyBuilder builder;
  builder.Add(kind);
  (builder.Add(parts), ...);
  return builder.Finish();
}

// Returns a random key. Use it for data that cannot be recognised again later, so that no old cache entry matches.
Key UniqueKey();

}  // namespace tensormount
