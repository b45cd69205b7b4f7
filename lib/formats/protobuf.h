#pragma once

#include <functional>
#include <string>

#include "source/cursor.h"
#include "source/runtime.h"

// Protobuf's wire format over a Cursor. Libraries want a whole message in memory, and here that is the model.
namespace tensormount::protobuf {

enum class Wire : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

struct Field {
  uint64_t number = 0;
  Wire wire = Wire::kVarint;
  uint64_t value = 0;  // Unless it is sized.
  Extent body;         // If it is sized. It has been stepped over, not read.
};

uint64_t ReadVarint(Cursor& in);
Field ReadField(Cursor& in);

// `visit` may move the cursor.
void ForEachField(Cursor& in, Extent message, const std::function<void(const Field&)>& visit);

std::string ReadText(Cursor& in, const Field& field);

// A string of the text format, without its escapes. `text` starts after the opening quote, and may go on past the end.
std::string Unquote(std::string_view text);

// The numbers of one repeated field: packed, unpacked, or in several runs. A copy is a place to resume from.
class Numbers {
 public:
  Numbers(Extent message, uint64_t field, Wire wire) : rest_(message), field_(field), wire_(wire) {}
  std::optional<uint64_t> Next(Cursor& in);
  uint64_t offset() const { return rest_.offset; }

 private:
  Extent run_;
  Extent rest_;
  uint64_t field_;
  Wire wire_;
};

// Exactly `count` of `numbers`, each cut to its low `width` bytes. `what` names them in an error.
SourcePtr AsElements(const SourcePtr& file, const Numbers& numbers, uint64_t count, uint32_t width, std::string what,
                     Runtime& runtime);

}  // namespace tensormount::protobuf
