// Reads ONNX models. The file is one protobuf message. Its graph holds tensors as initializers and as Constant nodes,
// and may contain nested graphs that do the same.
#include <map>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/onnx/tensors.h"
#include "formats/unread_bytes.h"
#include "model/quantised_data.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using protobuf::Field;
using protobuf::ForEachField;
using protobuf::Wire;

enum ModelField : uint64_t {
  kIrVersion = 1,
  kModelVersion = 5,
  kGraph = 7,
  kOpsetImport = 8,
  kMetadata = 14,
  kTrainingInfo = 20,
  kFunction = 25
};
enum GraphField : uint64_t { kNode = 1, kInitializer = 5, kSparseInitializer = 15 };
enum NodeField : uint64_t { kInput = 1, kOutput = 2, kOpType = 4, kAttribute = 5, kDomain = 7 };
enum AttributeField : uint64_t { kSubgraph = 6, kSubgraphs = 11 };
constexpr uint64_t kFunctionNode = 7;
constexpr int kDeepestGraph = 100;

const std::map<uint64_t, const char*>& PlainFields() {
  static const std::map<uint64_t, const char*> kNames = {{1, "ir_version"},       {2, "producer_name"},
                                                         {3, "producer_version"}, {4, "domain"},
                                                         {5, "model_version"},    {6, "doc_string"}};
  return kNames;
}

// ONNX has no magic number, so require every field before the graph to be a valid ModelProto field. `probe` holds only
// the start of the file. Zeros are appended to those bytes, so that the parser does not reject a long field as
// truncated.
bool RecogniseOnnx(const Probe& probe) {
  Cursor in(Concat({Literal(probe.start), Zeros(kMaxSize / 2)}));
  bool has_version = false;
  try {
    while (in.offset() < probe.head.size()) {
      const Field field = protobuf::ReadField(in);
      const bool is_number = field.number == kIrVersion || field.number == kModelVersion;
      if (field.wire != (is_number ? Wire::kVarint : Wire::kSized) ||
          (field.number > kOpsetImport && field.number != kMetadata)) {
        return false;
      }
      if (field.number == kGraph) {
        return has_version || probe.head.substr(std::min(field.body.offset, probe.head.size())).starts_with('\n');
      }
      if (field.number == kIrVersion) has_version = field.value > 0 && field.value < 100;
      if (field.number < 5 && field.body.size > kKiB) return false;
    }
  } catch (const Error& failure) {
    failure.RethrowUnless(kMalformed);
    return false;
  }
  return has_version;
}

// Whether an operator of standard ONNX or ONNX Runtime takes quantised inputs.
bool TakesQuantisedInputs(const std::string& operation) {
  constexpr std::array kGlobs = {"Dequantize*", "DynamicQuantize*", "QLinear*",   "*Integer*",
                                 "*Quantized",  "QAttention",       "QEmbed*",    "QGemm",
                                 "QMoE",        "MatMulNBits",      "MatMulBnb4", "MatMulFpQ4"};
  return std::ranges::any_of(kGlobs, [&](const char* glob) { return MatchesGlob(glob, operation); });
}

class Walker {
 public:
  explicit Walker(const Input& input) : file_(input.file->name()), in_(input.file), tensors_(input, in_, model_) {}

  Model Walk() && {
    bool has_graph = false;
    Json opsets = Json::object();
    ForEachOwnField(has_graph, [&](const Field& field) {
      RequireWithinLimits(model_, file_);
      if (const auto plain = PlainFields().find(field.number); plain != PlainFields().end()) {
        model_.metadata.push_back(
            {plain->second, field.wire == Wire::kSized ? ReadText(in_, field) : std::to_string(field.value)});
      } else if (field.number == kGraph) {
        has_graph = true;
        WalkGraph(field.body, 0);
      } else if (field.number == kOpsetImport && opsets.size() < 1000) {
        const auto [domain, version] = onnx::ReadPair(in_, field.body);
        opsets[domain.empty() ? "ai.onnx" : domain] = std::strtoll(version.c_str(), nullptr, 10);
      } else if (field.number == kMetadata) {
        auto [key, value] = onnx::ReadPair(in_, field.body);
        model_.metadata.push_back({std::move(key), std::move(value)});
      } else if (field.number == kTrainingInfo || field.number == kFunction) {
        ForEachField(in_, field.body, [&](const Field& part) {
          if (field.number == kTrainingInfo && part.number <= 2) WalkGraph(part.body, 0);
          if (field.number == kFunction && part.number == kFunctionNode) WalkNode(part.body, 0);
        });
      }
    });
    if (!has_graph) in_.Fail("the ONNX model has no graph, so it is cut short", kFetchAgain);
    if (!opsets.empty()) model_.metadata.push_back({"opset_import", OneLine(opsets)});
    if (has_quantised_node_) MarkWeightsAsQuantised();
    return std::move(model_);
  }

 private:
  // Visits the model's top-level fields. If the bytes after the graph do not parse, their first byte decides which
  // error is thrown. A ModelProto tag means that a field is truncated. Any other byte means that the file has trailing
  // data.
  void ForEachOwnField(const bool& has_graph, const std::function<void(const Field&)>& visit) {
    for (uint64_t start = 0; start < in_.source()->size();) {
      in_.Seek(start);
      Field field;
      try {
        field = protobuf::ReadField(in_);
      } catch (const Error& failure) {
        failure.RethrowUnless(kMalformed);
        constexpr std::string_view kTags = "\x3a\x42\x72\xa2\xca\xd2";
        if (has_graph && kTags.find(in_.source()->Read({start, 1}).text()) == std::string_view::npos)
          Trailing(in_.source(), start).Fail();
        throw;
      }
      if (has_graph && field.number == kIrVersion && Trailing(in_.source(), start).is_model)
        Trailing(in_.source(), start).Fail();
      start = in_.offset();
      visit(field);
    }
  }

  void WalkGraph(Extent graph, int depth) {
    if (depth > kDeepestGraph) in_.Fail("graphs are nested too deeply");
    ForEachField(in_, graph, [&](const Field& field) {
      if (field.number == kNode) WalkNode(field.body, depth);
      if (field.number == kInitializer) tensors_.AddTensor(field.body, std::nullopt);
      if (field.number == kSparseInitializer) tensors_.AddSparse(field.body, std::nullopt);
      RequireWithinLimits(model_, file_);
    });
  }

  // The operator's name may come after its attributes, so the attributes are read in a second pass.
  void WalkNode(Extent node, int depth) {
    std::optional<Field> input;
    std::optional<std::string> output;
    std::string operation;
    std::string domain;
    ForEachField(in_, node, [&](const Field& field) {
      if (field.number == kInput && !input) input = field;
      if (field.number == kOutput && !output) output = ReadText(in_, field);
      if (field.number == kOpType) operation = ReadText(in_, field);
      if (field.number == kDomain) domain = ReadText(in_, field);
    });
    has_quantised_node_ |= TakesQuantisedInputs(operation);
    if (operation == "DequantizeLinear" && input) dequantised_.insert(ReadText(in_, *input));
    const bool is_standard = domain.empty() || domain == "ai.onnx";
    const bool is_constant = operation == "Constant" && is_standard;
    ForEachField(in_, node, [&](const Field& attribute) {
      if (attribute.number != kAttribute) return;
      RequireWithinLimits(model_, file_);
      if (is_constant) return tensors_.AddConstant(attribute.body, output.value_or(""));
      if (!is_standard) tensors_.AddAttribute(attribute.body, output.value_or(""), domain == "ai.onnx.ml");
      ForEachField(in_, attribute.body, [&](const Field& field) {
        if (field.number == kSubgraph || field.number == kSubgraphs) WalkGraph(field.body, depth + 1);
      });
    });
  }

  // Marks the tensors that hold quantised values. Tracing them through the graph is hard, because casts and reshapes
  // may lie between a weight and the node that dequantises it. So mark every matrix whose type could hold quantised
  // values.
  void MarkWeightsAsQuantised() {
    for (Tensor& tensor : model_.tensors)
      tensor.is_quantised_data =
          MayHoldQuantisedData(tensor) && (tensor.shape.size() >= 2 || dequantised_.contains(tensor.name));
  }

  bool has_quantised_node_ = false;
  std::set<std::string> dequantised_;
  std::string file_;
  Cursor in_;
  Model model_{.format = "onnx"};
  onnx::TensorReader tensors_;
};

Model ReadOnnx(const Input& input) { return Walker(input).Walk(); }

}  // namespace

constexpr UsualName kOnnxNames[] = {{"*.onnx"}};
const Format kOnnx = {.recognise = RecogniseOnnx, .read = ReadOnnx, .names = kOnnxNames};

}  // namespace tensormount
