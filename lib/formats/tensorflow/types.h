#pragma once

#include <variant>

#include "formats/protobuf.h"
#include "model/model.h"

// What TensorFlow's checkpoints and graphs describe alike.
namespace tensormount::tensorflow {

// The type with that number, or why a tensor of it is skipped.
std::variant<const DType*, Skipped> TypeOf(uint64_t code, const std::string& name);

// Of a TensorShapeProto.
Shape ReadShape(Cursor& in, Extent message);

// The bodies of a repeated field.
void ForEachMessage(Cursor& in, Extent message, uint64_t number, const std::function<void(Extent)>& visit);

}  // namespace tensormount::tensorflow
