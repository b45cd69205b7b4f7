#pragma once

#include <map>

#include "formats/format.h"
#include "formats/onnx/protobuf.h"

namespace tensormount::onnx {

// Turns ONNX's TensorProtos and constant attributes into a model's tensors.
class TensorReader {
 public:
  TensorReader(const Input& input, Cursor& in, Model& model) : input_(input), in_(in), model_(model) {}

  // Under `name`, or else its own.
  void AddTensor(Extent message, const std::optional<std::string>& name);
  // The value of a Constant node, which one of several attributes gives.
  void AddConstant(Extent attribute, const std::string& name);
  std::string NameOfSparse(Extent message);

 private:
  struct Description;

  Description Describe(Extent message);
  SourcePtr ExternalData(const Description& tensor, uint64_t size);
  SourcePtr TypedData(const Description& tensor, const DType& dtype, uint64_t size);
  [[noreturn]] void Fail(const Description& tensor, std::string_view cause) const;

  const Input& input_;
  Cursor& in_;
  Model& model_;
  std::map<std::string, SourcePtr> external_files_;
};

// A message of a key (1) and a value (2).
std::pair<std::string, std::string> ReadPair(Cursor& in, Extent message);

}  // namespace tensormount::onnx
