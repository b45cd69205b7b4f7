#pragma once

// Reads protobuf's wire format from a Cursor. We do not use a protobuf library, because it would load a whole message
// into memory. In a format such as ONNX, one message is the whole model.

#include <functional>
#include <string>

#include "source/cursor.h"
#include "source/runtime.h"

namespace tensormount::protobuf {

enum class Wire : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

struct Field {
  uint64_t number = 0;
  Wire wire = Wire::kVarint;
  uint64_t value = 0;  // The value, unless `wire` is kSized.
  Extent body;         // For kSized: the location of the payload, which has been skipped and not read.
};

uint64_t ReadVarint(Cursor& in);
Field ReadField(Cursor& in);

// Calls `visit` for each field of `message`. `visit` may move the cursor.
void ForEachField(Cursor& in, Extent message, const std::function<void(const Field&)>& visit);

std::string ReadText(Cursor& in, const Field& field);

// Unescapes a string in protobuf's text format. `text` starts after the opening quote, and may continue past the
// closing one.
std::string Unquote(std::string_view text);

// Iterates over a repeated numeric field, whether it is packed, unpacked or split into several packed runs. A copy of
// the iterator continues from the same position.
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

// Returns `numbers` as an array of `width`-byte elements, keeping the low bytes of each number. Reading the array fails
// unless there are exactly `count` numbers. `what` names the array in errors.
SourcePtr AsElements(const SourcePtr& file, const Numbers& numbers, uint64_t count, uint32_t width, std::string what,
                     Runtime& runtime);

}  // namespace tensormount::protobuf
