#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "base/hash.h"

namespace tensormount {

// Names some bytes by everything that decides them. It is a SHA-256, so no model can aim at another's entries.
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

// `kind` keeps the keys of different code apart.
Key MakeKey(std::string_view kind, const auto&... parts) {
  KeyBuilder builder;
  builder.Add(kind);
  (builder.Add(parts), ...);
  return builder.Finish();
}

// For bytes that nothing could recognise again.
Key UniqueKey();

}  // namespace tensormount
