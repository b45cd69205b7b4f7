#pragma once

// Types and shapes, as both TensorFlow's checkpoints and its graphs describe them.

#include <variant>

#include "formats/protobuf.h"
#include "model/model.h"

namespace tensormount::tensorflow {

// The type for a DataType code, or the Skipped entry for a tensor of an unsupported type.
std::variant<const DType*, Skipped> TypeOf(uint64_t code, const std::string& name);

// Reads a TensorShapeProto.
Shape ReadShape(Cursor& in, Extent message);

// Calls `visit` with the payload of each length-delimited field `number` in `message`.
void ForEachMessage(Cursor& in, Extent message, uint64_t number, const std::function<void(Extent)>& visit);

}  // namespace tensormount::tensorflow
