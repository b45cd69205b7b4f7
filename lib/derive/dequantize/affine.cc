// Dequantises PyTorch's and TFLite's native quantised tensors, as (value - zero point) * scale. The parameters are
// either per tensor, or per channel along one axis. The format readers expose them as NAME.q_scale, NAME.q_zero_point
// and NAME.q_axis.
#include <fmt/core.h>

#include <charconv>

#include "base/text.h"
#include "base/vectorised.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/scheme.h"
#include "model/values.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

// Maps elements to quantisation channels: in C order, element i belongs to channel (i / run) % count.
struct Channels {
  uint64_t count = 1;
  uint64_t run = kMaxSize;
};

// This cannot use Recipe, which works in float32, because PyTorch multiplies by a channel's scale in float64.
TENSORMOUNT_VECTORISED void ApplyAffine(float* values, size_t size, float zero, double scale) {
  for (size_t i = 0; i < size; ++i) values[i] = static_cast<float>((values[i] - zero) * scale);
}

// The scales or zero points of a range of channels, or the single value that all channels share.
class ChannelValues {
 public:
  ChannelValues(const Tensor& tensor, Extent channels, const ReadOptions& options)
      : width_(tensor.dtype->block_bytes),
        channels_(tensor.element_count() == 1 ? Extent{0, 1} : channels),
        bytes_(tensor.data->Read({channels_.offset * width_, channels_.size * width_}, options)) {}

  double operator[](uint64_t channel) const {
    const uint8_t* at = bytes_.data() + (channels_.size == 1 ? 0 : (channel - channels_.offset) * width_);
    return width_ == sizeof(double) ? Load<double>(at) : Load<float>(at);
  }

 private:
  uint64_t width_;
  Extent channels_;
  Bytes bytes_;
};

// Returns (codes - zeros) * scales as `dtype`. `codes` and `zeros` must be F32, and `scales` F32 or F64.
Tensor Affine(const Tensor& codes, const Tensor& zeros, const Tensor& scales, Channels channels, const DType& dtype,
              Runtime& runtime) {
  Formula formula{fmt::format("affine, {} channels of {} by {}", channels.count, channels.run, scales.dtype->name),
                  {codes.data, zeros.data, scales.data}};
  formula.compute = [=](Extent elements, const DType& to, uint8_t* out, const ReadOptions& options) {
    const uint64_t first_run = elements.offset / channels.run;
    Extent needed{first_run % channels.count, (elements.end() - 1) / channels.run + 1 - first_run};
    if (needed.end() > channels.count) needed = {0, channels.count};
    const ChannelValues zero_of(zeros, needed, options);
    const ChannelValues scale_of(scales, needed, options);

    std::vector<float> values(elements.size);
    const Bytes bytes = codes.data->Read({elements.offset * sizeof(float), elements.size * sizeof(float)}, options);
    std::memcpy(values.data(), bytes.data(), bytes.size());
    uint64_t left_in_run = channels.run - elements.offset % channels.run;
    for (uint64_t done = 0, channel = first_run % channels.count; done < values.size(); left_in_run = channels.run) {
      const uint64_t size = std::min(left_in_run, values.size() - done);
      ApplyAffine(&values[done], size, static_cast<float>(zero_of[channel]), scale_of[channel]);
      done += size;
      if (++channel == channels.count) channel = 0;
    }
    return StoreFloats(to, values, out);
  };
  return Computed(codes.name, dtype, codes.shape, std::move(formula), runtime);
}

bool IsPyTorchCodes(const Tensor& tensor) { return IsListedIn("qint8 quint8 qint32", tensor.dtype->name); }

// Returns the quantised values with a native C++ integer type.
Tensor IntegersOf(Tensor codes) {
  const std::string_view type = codes.dtype->name;
  if (IsPyTorchCodes(codes))
    codes.dtype = type == "qint8" ? &dtypes::kI8 : type == "quint8" ? &dtypes::kU8 : &dtypes::kI32;
  if (codes.dtype->kind != dtypes::kSigned && codes.dtype->kind != dtypes::kUnsigned) RefuseTensor(codes, "integers");
  return codes.dtype->block_elements > 1 ? UnpackedToI8(codes) : codes;
}

template <typename Number>
std::optional<Number> TakeNumber(Weights& weights, const std::string& key) {
  const std::optional<std::string> text = weights.TakeMetadata(key);
  if (!text) return std::nullopt;
  Number number{};
  const char* const end = text->data() + text->size();
  if (const auto [stop, error] = std::from_chars(text->data(), end, number); error != std::errc() || stop != end)
    weights.Refuse("the metadata " + Quoted(key) + " is " + Quoted(*text) + ", where a number should be");
  return number;
}

// Removes a scale or zero point from `weights` and returns it. For a PyTorch tensor with a single scale, the scale and
// zero point are metadata entries. These are returned as F32, because PyTorch applies them in float32.
Tensor TakeParameter(Weights& weights, const std::string& name) {
  if (const std::optional<double> number = TakeNumber<double>(weights, name))
    return Constant(static_cast<float>(*number));
  const Tensor& tensor = weights.Take(name);
  if (!WhyUndecodable(tensor).empty() || tensor.element_count() == 0) RefuseTensor(tensor, "numbers");
  return tensor;
}

Channels TakeChannels(Weights& weights, const Tensor& codes, const Tensor& scales) {
  const std::optional<uint64_t> axis = TakeNumber<uint64_t>(weights, codes.name + ".q_axis");
  const uint64_t count = scales.element_count();
  if (count == 1) return {};
  // If `codes` is 1-D with one scale for each element, the scales can only run along axis 0. Ignore the recorded axis,
  // which may be wrong: for a bias, older TFLite converters record the axis of the layer's filter.
  if (codes.shape == Shape{count}) return {count, 1};
  if (!axis) weights.Refuse("nothing gives the axis that " + Quoted(scales.name) + " runs along");
  if (*axis >= codes.shape.size() || codes.shape[*axis] != count)
    RefuseTensor(scales, fmt::format("a scale for each index along axis {} of {}", *axis, ShapeText(codes.shape)));
  return {count, Product(std::span(codes.shape).subspan(*axis + 1)).value_or(kMaxSize)};
}

void UndoAffine(Weights& weights, const Config& /*settings*/) {
  Runtime& runtime = weights.runtime();
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    const std::string& name = tensor->name;
    if (!IsPyTorchCodes(*tensor) && weights.Find(name + ".q_scale") == nullptr) continue;
    const Tensor codes = IntegersOf(weights.Take(name));
    const Tensor scales = TakeParameter(weights, name + ".q_scale");
    const Tensor zeros = TakeParameter(weights, name + ".q_zero_point");
    const Channels channels = TakeChannels(weights, codes, scales);
    if (zeros.element_count() != 1 && zeros.element_count() != channels.count)
      RefuseTensor(zeros, "one for each scale");
    weights.TakeMetadata(name + ".q_scheme");
    weights.Put(name, Affine(CastTo(dtypes::kF32, codes, runtime), CastTo(dtypes::kF32, zeros, runtime),
                             *scales.dtype == dtypes::kF64 ? scales : CastTo(dtypes::kF32, scales, runtime), channels,
                             weights.dtype(), runtime));
  }
}

void UndoPyTorch(Weights& weights, const Config& settings) {
  UndoAffine(weights, settings);
  // A quantised PyTorch module also saves the scale and zero point of its output. Drop them.
  for (const std::string& module : weights.StemsOf("zero_point")) {
    const Tensor* scale = weights.Find(module + "scale");
    if (scale == nullptr || scale->element_count() != 1 || !(module.empty() || module.ends_with('.'))) continue;
    weights.Take(scale->name);
    weights.Take(module + "zero_point");
  }
}

}  // namespace

constexpr Scheme kPyTorchAffine = {
    .name = "pytorch", .owns = IsPyTorchCodes, .undo = UndoPyTorch, .is_defined_by_format = true, .links_scales = true};
constexpr Scheme kTfLiteAffine = {
    .name = "tflite", .owns = OwnsNothing, .undo = UndoAffine, .is_defined_by_format = true, .links_scales = true};

}  // namespace tensormount::derive
