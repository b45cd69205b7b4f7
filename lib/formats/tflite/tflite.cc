// Reads TFLite models. The file is a FlatBuffer whose subgraphs list tensors. The weights are the tensors that have a
// non-empty data buffer.
#include <fmt/core.h>

#include "base/text.h"
#include "formats/flat/tables.h"
#include "formats/formats.h"
#include "formats/tflite/sparsity.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr TypeCode<int> kTfLiteTypes[] = {
    {0, &dtypes::kF32},     {1, &dtypes::kF16},  {2, &dtypes::kI32},  {3, &dtypes::kU8},      {4, &dtypes::kI64},
    {6, &dtypes::kBoolean}, {7, &dtypes::kI16},  {8, &dtypes::kC64},  {9, &dtypes::kI8},      {10, &dtypes::kF64},
    {11, &dtypes::kC128},   {12, &dtypes::kU64}, {15, &dtypes::kU32}, {16, &dtypes::kU16},    {17, &dtypes::kI4},
    {18, &dtypes::kBF16},   {19, &dtypes::kI2},  {20, &dtypes::kU4},  {21, &dtypes::kF8E4M3}, {22, &dtypes::kF8E5M2}};

class TfLiteReader {
 public:
  explicit TfLiteReader(const Input& input) : input_(input), tables_(input.file, "the TFLite model", input.runtime) {}

  Model Read() && {
    const Table& root = tables_.Root<Table>();
    for (const Table* buffer : ListOf(root, kBuffers)) buffers_.push_back(BytesOf(*buffer));
    if (const std::string text = TextOf(root, kDescription); !text.empty())
      model_.metadata.push_back({"description", text});
    for (const Table* entry : ListOf(root, kMetadata)) AddMetadata(*entry);
    for (const Table* subgraph : ListOf(root, kSubgraphs)) {
      for (const Table* tensor : ListOf(*subgraph, kTensors)) AddTensor(*tensor);
      for (const Table* operation : ListOf(*subgraph, kOperators)) NoteCustomData(*operation);
    }
    ListOf(root, kOperatorCodes);
    NoteSecondModel();
    tables_.Remember();
    return std::move(model_);
  }

 private:
  using Table = flat::Table;
  template <typename T>
  using Vector = flatbuffers::Vector<T>;
  // The vtable offsets of fields: 4 plus twice the field's index.
  enum ModelSlot : uint16_t { kOperatorCodes = 6, kSubgraphs = 8, kDescription = 10, kBuffers = 12, kMetadata = 16 };
  enum SubgraphSlot : uint16_t { kTensors = 4, kOperators = 10 };
  enum OperatorSlot : uint16_t { kCustomOptions = 14, kLargeOptionsSize = 24 };
  enum BufferSlot : uint16_t { kData = 4, kOffset = 6, kSize = 8 };
  enum MetadataSlot : uint16_t { kKey = 4, kValueBuffer = 6 };
  enum TensorSlot : uint16_t {
    kShape = 4,
    kType = 6,
    kBuffer = 8,
    kName = 10,
    kQuantization = 12,
    kSparsity = 16,
    kExternal = 24
  };
  enum QuantizationSlot : uint16_t { kScale = 8, kZeroPoint = 10, kDetailsType = 12, kAxis = 16 };
  static constexpr int kStringType = 5;
  static constexpr uint64_t kLargestSetting = 64 * kKiB;

  std::vector<const Table*> ListOf(const Table& table, uint16_t slot) {
    std::vector<const Table*> list = flat::Elements(tables_.Field<flat::List<Table>>(table, slot));
    // Limit the total length of all lists, not just of each one, because many tables can point at the same list.
    listed_ += list.size() + 1;
    tables_.RequireWithinLimit(listed_ / 4);
    return list;
  }
  std::string TextOf(const Table& table, uint16_t slot) {
    return tables_.Text(tables_.Field<flat::String>(table, slot));
  }

  // Returns the data of a TFLite buffer. In a model of over 2 GiB, the data is stored after the end of the FlatBuffer.
  SourcePtr BytesOf(const Table& buffer) {
    const Extent outside{tables_.Scalar<uint64_t>(buffer, kOffset), tables_.Scalar<uint64_t>(buffer, kSize)};
    if (outside.offset <= 1) return tables_.Payload(tables_.Field<Vector<uint8_t>>(buffer, kData));
    if (!outside.FitsIn(input_.file->size())) tables_.Fail();
    tables_.Exclude(outside);
    return Slice(input_.file, outside);
  }

  const SourcePtr& BufferOf(const Table& table, uint16_t slot) {
    const auto index = tables_.Scalar<uint32_t>(table, slot);
    if (index >= buffers_.size()) tables_.Fail();
    return buffers_[index];
  }

  void AddMetadata(const Table& entry) {
    const std::string key = TextOf(entry, kKey);
    const SourcePtr& value = BufferOf(entry, kValueBuffer);
    metadata_bytes_ += value->size();
    if (metadata_bytes_ > 64 * kMiB)
      return model_.skipped.push_back({key, "it is too long to show", Skipped::Kind::kOtherData});
    const Bytes bytes = value->Head(value->size());
    const std::string_view text = bytes.text().substr(0, bytes.text().find_last_not_of('\0') + 1);
    const bool is_text = IsUtf8(text) && text.find('\0') == std::string_view::npos;
    model_.metadata.push_back({key, std::string(is_text ? text : bytes.text())});
  }

  void AddTensor(const Table& table) {
    RequireWithinLimits(model_, file_);
    std::string name = TextOf(table, kName);
    if (name.empty()) name = fmt::format("buffer_{}", tables_.Scalar<uint32_t>(table, kBuffer));
    const auto skip = [&](std::string reason) { model_.skipped.push_back({name, std::move(reason)}); };
    if (tables_.Scalar<uint32_t>(table, kExternal) != 0) return skip("its data is in another file");
    const Table* sparsity = tables_.Field<Table>(table, kSparsity);
    if (sparsity == nullptr && (buffers_.empty() || BufferOf(table, kBuffer)->size() == 0))
      return;  // A tensor with no data is an activation, not a weight.
    SourcePtr data = BufferOf(table, kBuffer);
    const int type = tables_.Scalar<uint8_t>(table, kType);
    const DType* dtype = TypeOfCode(kTfLiteTypes, type);
    if (type == kStringType) return model_.skipped.push_back({name, "it holds strings", Skipped::Kind::kStrings});
    if (dtype == nullptr) return skip(fmt::format("its type {} is unknown", type));

    const std::vector<uint32_t> sizes = tables_.Numbers(tables_.Field<Vector<uint32_t>>(table, kShape));
    RequireAtMost(sizes.size(), kMaxDimensions, "dimensions", file_);
    const Shape shape(sizes.begin(), sizes.end());
    if (sparsity != nullptr) {
      SparseIndex index = tflite::ReadSparsity(tables_, *sparsity, name, shape);
      if (const auto reason = WhyCannotScatter(*dtype, index.count, shape)) return skip(*reason);
      const Tensor values{name, dtype, {data->size() / dtype->block_bytes}, data};
      data = Scatter(values, std::move(index), shape, input_.runtime);
    }
    const uint64_t size =
        DivideUp(Multiply(Product(shape), dtype->block_bytes).value_or(kMaxSize), dtype->block_elements);
    if (size > data->size()) return skip("its data is compressed, or too short for its shape");
    const Table* quantization = tables_.Field<Table>(table, kQuantization);
    if (quantization != nullptr && tables_.Scalar<uint8_t>(*quantization, kDetailsType) != 0)
      return skip("it is quantised in a way that is not known");
    model_.tensors.push_back({name, dtype, shape, Slice(data, {0, size})});
    if (quantization != nullptr) AddScales(*quantization, name);
  }

  // Adds a quantised tensor's scales and zero points as NAME.q_scale and NAME.q_zero_point. The PyTorch reader uses the
  // same names.
  void AddScales(const Table& quantization, const std::string& name) {
    const auto* scales = tables_.Field<Vector<float>>(quantization, kScale);
    if (scales == nullptr || scales->size() == 0) return;
    model_.tensors.push_back({name + ".q_scale", &dtypes::kF32, {scales->size()}, tables_.Payload(*scales)});
    if (const auto* zeros = tables_.Field<Vector<int64_t>>(quantization, kZeroPoint))
      model_.tensors.push_back({name + ".q_zero_point", &dtypes::kI64, {zeros->size()}, tables_.Payload(*zeros)});
    if (scales->size() > 1)
      model_.metadata.push_back({name + ".q_axis", std::to_string(tables_.Scalar<int32_t>(quantization, kAxis))});
  }

  // Reports a second TFLite model that was appended to this file. Other trailing data is not reported, for two reasons.
  // A FlatBuffer does not record where it ends, and a valid model may be followed by a zip of label files.
  void NoteSecondModel() {
    const Extent rest = Extent{tables_.end_offset(), 64 * kKiB}.Overlap({8, input_.file->size() - 8});
    const size_t magic = input_.file->Read(rest).text().find("TFL3");
    if (magic != std::string_view::npos) NoteTrailing(input_.file, rest.offset + magic - 4, model_);
  }

  // Lists an operator's custom options as skipped if they are large, because compilers for accelerators put weights
  // there.
  void NoteCustomData(const Table& operation) {
    const auto* options = tables_.Field<Vector<uint8_t>>(operation, kCustomOptions);
    const uint64_t size = options != nullptr ? options->size() : tables_.Scalar<uint64_t>(operation, kLargeOptionsSize);
    if (size <= kLargestSetting) return;
    model_.skipped.push_back({"custom_options", "it is bytes that only its operator can read", Skipped::Kind::kWeight,
                              Skipped::Scope::kFile});
    RequireWithinLimits(model_, file_);
  }

  const Input& input_;
  const std::string file_ = input_.file->name();
  flat::Tables tables_;
  std::vector<SourcePtr> buffers_;
  uint64_t listed_ = 0;
  uint64_t metadata_bytes_ = 0;
  Model model_{.format = "tflite"};
};

bool RecogniseTfLite(const Probe& probe) { return probe.HasAt(4, "TFL3"); }

Model ReadTfLite(const Input& input) { return TfLiteReader(input).Read(); }

}  // namespace

constexpr UsualName kTfLiteNames[] = {{"*.tflite"}};
const Format kTfLite = {.recognise = RecogniseTfLite, .read = ReadTfLite, .names = kTfLiteNames};

}  // namespace tensormount
