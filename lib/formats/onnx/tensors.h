#pragma once

// Reads the tensors of an ONNX model.

#include <map>

#include "formats/format.h"
#include "formats/protobuf.h"

namespace tensormount::onnx {

// Turns ONNX's TensorProtos and constant attributes into a model's tensors.
class TensorReader {
 public:
  TensorReader(const Input& input, Cursor& in, Model& model) : input_(input), in_(in), model_(model) {}

  // Adds the tensor as `name`, or under its own name if `name` is unset.
  void AddTensor(Extent message, const std::optional<std::string>& name);
  // Adds the value of a Constant node, which may be in any of several attributes.
  void AddConstant(Extent attribute, const std::string& name);
  // Adds a sparse tensor, which is served as a dense one.
  void AddSparse(Extent message, const std::optional<std::string>& name);
  // Adds any tensors in an attribute of a non-standard operator, which may keep its weights there.
  void AddAttribute(Extent attribute, const std::string& node, bool has_lists_of_weights);

 private:
  struct Description;

  Description Describe(Extent message);
  Shape ReadShape(Extent message, uint64_t field, const std::string& name);
  // If the tensor is unsupported, adds it to the model's `skipped` list and returns nullopt.
  std::optional<Tensor> ReadTensor(Extent message, const std::optional<std::string>& name);
  void AddNumbers(Extent attribute, const std::string& name, bool is_float, bool is_list);
  SourcePtr ExternalData(const Description& tensor, uint64_t size);
  SourcePtr TypedData(const Description& tensor, const DType& dtype, uint64_t size);
  [[noreturn]] void Fail(const Description& tensor, std::string_view cause) const;

  const Input& input_;
  Cursor& in_;
  Model& model_;
  std::map<std::string, SourcePtr> external_files_;
};

// Reads a protobuf message whose field 1 is a key and whose field 2 is a value. A numeric value is returned as text.
std::pair<std::string, std::string> ReadPair(Cursor& in, Extent message);

}  // namespace tensormount::onnx
