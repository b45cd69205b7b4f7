// Reads TensorFlow's SavedModels and frozen graphs. Both may hold weights as Const nodes. A SavedModel also has
// variables, which are in a checkpoint in the variables/ folder beside it.
#include "base/text.h"
#include "formats/advice.h"
#include "formats/formats.h"
#include "formats/read_model.h"
#include "formats/tensorflow/types.h"
#include "model/layout.h"
#include "source/compose.h"
#include "source/wrapper.h"

namespace tensormount {
namespace tensorflow {
namespace {

constexpr const char* kVariables = "variables/variables.index";

class Constants {
 public:
  Constants(const Input& input, Model& model) : input_(input), in_(input.file), model_(model) {}

  Cursor& in() { return in_; }
  bool has_variables() const { return has_variables_; }

  void AddFromGraph(Extent graph) {
    enum : uint64_t { kNode = 1, kLibrary = 2, kFunction = 1, kSignature = 1, kFunctionNode = 3 };
    ForEachMessage(in_, graph, kNode, [&](Extent node) { AddNode(node, ""); });
    ForEachMessage(in_, graph, kLibrary, [&](Extent library) {
      ForEachMessage(in_, library, kFunction, [&](Extent function) {
        std::string name;
        ForEachMessage(in_, function, kSignature, [&](Extent signature) { name = TextOf(signature, 1); });
        ForEachMessage(in_, function, kFunctionNode, [&](Extent node) { AddNode(node, name); });
      });
    });
  }

 private:
  // Non-float constants smaller than this are ignored, since they are shapes, axes and messages.
  static constexpr uint64_t kMinData = kKiB;

  std::string TextOf(Extent message, uint64_t number) {
    std::string text;
    ForEachMessage(in_, message, number, [&](Extent body) { text = protobuf::ReadText(in_, {.body = body}); });
    return text;
  }

  void AddNode(Extent node, const std::string& function) {
    enum : uint64_t { kName = 1, kOperation = 2, kAttribute = 5, kValue = 2, kTensor = 8 };
    const std::string operation = TextOf(node, kOperation);
    has_variables_ |= operation == "VarHandleOp" || operation == "VariableV2";
    if (operation != "Const") return;
    const std::string name = JoinPath(function, TextOf(node, kName));
    ForEachMessage(in_, node, kAttribute, [&](Extent attribute) {
      ForEachMessage(in_, attribute, kValue, [&](Extent value) {
        ForEachMessage(in_, value, kTensor, [&](Extent tensor) { AddConstant(name, tensor); });
      });
    });
  }

  void AddConstant(const std::string& name, Extent message) {
    enum : uint64_t { kType = 1, kShape = 2, kContent = 4, kFloats = 5, kDoubles = 6, kHalves = 13 };
    RequireWithinLimits(model_, input_.file->name());
    name_bytes_ += name.size();
    RequireAtMost(name_bytes_, 256 * kMiB, "bytes of names", input_.file->name());
    auto type = TypeOf(protobuf::Numbers(message, kType, protobuf::Wire::kVarint).Next(in_).value_or(0), name);
    if (Skipped* skipped = std::get_if<Skipped>(&type)) {
      if (message.size >= kMinData) model_.skipped.push_back(*skipped);
      return;
    }
    Tensor tensor{name, std::get<const DType*>(type)};
    if (tensor.dtype->kind != dtypes::kFloat && message.size < kMinData) return;
    ForEachMessage(in_, message, kShape, [&](Extent shape) { tensor.shape = ReadShape(in_, shape); });
    ForEachMessage(in_, message, kContent, [&](Extent content) { tensor.data = Slice(input_.file, content); });
    const CheckedSize size = tensor.dtype->BytesFor(tensor.shape);
    if (!size || (tensor.data && tensor.data->size() != *size))
      in_.Fail("constant " + Quoted(name) + " has a size that does not match its shape");
    const uint32_t width = tensor.dtype->block_bytes;
    if (!tensor.data && tensor.dtype->kind == dtypes::kFloat && width > 1) {
      using enum protobuf::Wire;
      tensor.data = FromList({message,
                              width == 2   ? kHalves
                              : width == 4 ? kFloats
                                           : kDoubles,
                              width == 2   ? kVarint
                              : width == 4 ? kFixed32
                                           : kFixed64},
                             tensor, *size);
    }
    if (!tensor.data) return model_.skipped.push_back({name, "its values are in a list of a kind that is not read"});
    model_.tensors.push_back(std::move(tensor));
  }

  // Returns the data of a constant that is stored as a list of numbers. If the list has fewer values than the tensor,
  // TensorFlow repeats the last value.
  SourcePtr FromList(const protobuf::Numbers& numbers, const Tensor& tensor, uint64_t size) {
    const uint32_t width = tensor.dtype->block_bytes;
    uint64_t count = 0;
    std::string last(width, '\0');
    for (protobuf::Numbers rest = numbers; const std::optional<uint64_t> number = rest.Next(in_); ++count)
      std::memcpy(last.data(), &*number, width);
    if (count > size / width) in_.Fail("constant " + Quoted(tensor.name) + " has more values than its shape");
    return Concat(
        {protobuf::AsElements(input_.file, numbers, count, width, "constant " + Quoted(tensor.name), input_.runtime),
         Gather(Literal(last, input_.file->name()), width, {size / width - count}, {0}, input_.runtime)});
  }

  const Input& input_;
  Cursor in_;
  Model& model_;
  bool has_variables_ = false;
  uint64_t name_bytes_ = 0;
};

// A SavedModel usually starts with schema version 1, and then a MetaGraphDef. If the version is absent, the first bytes
// prove too little. The file must then also be named saved_model.pb, or end exactly where that MetaGraphDef ends.
bool RecogniseSavedModel(const Probe& probe) {
  if (probe.HasAt(0, "\x08\x01\x12")) return probe.head.size() > 3 && (probe.head[3] & 0x80) != 0;
  if (!probe.HasAt(0, "\x12")) return false;
  uint64_t size = 0;
  for (size_t at = 1; at <= 5 && at < probe.head.size(); ++at) {
    size |= static_cast<uint64_t>(probe.head[at] & 0x7F) << 7 * (at - 1);
    if ((probe.head[at] & 0x80) != 0) continue;
    return (probe.HasAt(at + 1, "\x0a") || probe.HasAt(at + 1, "\x12")) &&
           (WithoutWrapperSuffix(probe.stored->name()).ends_with("saved_model.pb") ||
            (at > 1 && at + 1 + size == probe.stored->size()));
  }
  return false;
}

std::vector<std::string> SavedModelMembers(const Input& input) {
  std::vector<std::string> names = {kVariables};
  if (FindStored(*input.folder, kVariables))
    std::ranges::copy(kTensorBundle.members(input.Sibling(kVariables)), std::back_inserter(names));
  return names;
}

Model ReadSavedModel(const Input& input) {
  enum : uint64_t { kMetaGraph = 2, kGraph = 2 };
  const bool has_checkpoint = FindStored(*input.folder, kVariables).has_value();
  const std::optional<Input> index = has_checkpoint ? std::optional(input.Sibling(kVariables)) : std::nullopt;
  if (index && &index->format != &kTensorBundle)
    throw Error(kMalformed, index->file->name(), "this is not a checkpoint's index", kFetchAgain);
  Model model{.format = "tensorflow"};
  try {
    if (index) model = ReadShard(*index);
  } catch (const Error& failure) {
    ThrowAdviceOn(failure, *input.folder->Subfolder("variables"));
    throw;
  }
  Constants constants(input, model);
  bool is_first = true;  // Read only the first MetaGraphDef. Later ones are the same model for other devices.
  ForEachMessage(constants.in(), {0, input.file->size()}, kMetaGraph, [&](Extent meta_graph) {
    if (!is_first) return;
    is_first = false;
    ForEachMessage(constants.in(), meta_graph, kGraph, [&](Extent graph) { constants.AddFromGraph(graph); });
  });
  if (constants.has_variables()) input.SiblingName(kVariables);
  return model;
}

// A frozen graph starts with a node, which starts with its name and its operation.
bool RecogniseFrozenGraph(const Probe& probe) {
  const size_t name = probe.head.find_first_of('\n', 2);
  return probe.HasAt(0, "\n") && name <= 6 &&
         (probe.Mentions("\x12\x0bPlaceholder") || probe.Mentions("\x12\x05"
                                                                  "Const*")) &&
         !probe.stored->name().ends_with(".meta");
}

Model ReadFrozenGraph(const Input& input) {
  Model model{.format = "tensorflow"};
  Constants constants(input, model);
  constants.AddFromGraph({0, input.file->size()});
  if (constants.has_variables())
    throw Error(kUnsupported, input.file->name(), "this graph is not frozen, so its weights are in a checkpoint",
                "open that checkpoint's .index file");
  return model;
}

}  // namespace
}  // namespace tensorflow

constexpr UsualName kSavedModelNames[] = {{"saved_model.pb"}};
const Format kSavedModel = {.recognise = tensorflow::RecogniseSavedModel,
                            .read = tensorflow::ReadSavedModel,
                            .members = tensorflow::SavedModelMembers,
                            .names = kSavedModelNames};
const Format kFrozenGraph = {
    .recognise = tensorflow::RecogniseFrozenGraph, .read = tensorflow::ReadFrozenGraph, .rank = Rank::kData};

}  // namespace tensormount
