// Dequantises a model that was saved after ModelOpt's compress(). Such a model has no settings, so each weight's format
// is inferred from the types of the weight and its scale.
#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"
#include "open/open.h"

namespace tensormount::derive {
namespace {

constexpr const char* kQuantizerScale = "_quantizer._scale";

// Dequantises a weight that has one byte for each value: FP8, MXFP8 or INT8.
Tensor FromBytes(const Weights& weights, const Tensor& codes, const Tensor& stored_scale) {
  const Tensor scale = IsFp8(*codes.dtype) ? Reinterpreted(stored_scale, dtypes::kF8E8M0) : stored_scale;
  if (!IsOrdinaryFloat(*scale.dtype) && *scale.dtype != dtypes::kF8E8M0) RefuseTensor(scale, "a wider float");
  const std::vector<Group> blocks = GuessBlockSize(codes, scale);
  if (blocks.empty()) return ScaledByOutput(codes, scale, weights.dtype(), weights.runtime());
  return Recipe(codes, weights.runtime()).Times(scale, blocks.front()).As(weights.dtype());
}

// Dequantises a weight that has two values in each byte: MXFP4 or INT4. `scale` has the shape [blocks, 1].
Recipe FromNibbles(const Tensor& codes, Tensor scale, Runtime& runtime) {
  Shape shape = codes.shape;
  shape.back() *= 2;
  const uint64_t count = 2 * codes.element_count();
  const uint64_t blocks = scale.element_count();
  if (count == 0 || blocks == 0 || scale.shape != Shape{blocks, 1} || count % blocks != 0 ||
      shape.back() % (count / blocks) != 0)
    RefuseTensor(scale, "a column of scales, for blocks that divide the weight's rows");
  const Group group = EachRow(count / blocks);
  scale.shape = shape;
  scale.shape.back() /= group.columns;
  if (*scale.dtype == dtypes::kU8) return Fp4Recipe(codes, runtime).Times(Reinterpreted(scale, dtypes::kF8E8M0), group);
  if (!IsOrdinaryFloat(*scale.dtype)) RefuseTensor(scale, "a wider float");
  return Recipe(codes, kHighNibbleFirst, shape, runtime).Minus(Constant(8)).DividedBy(scale, group);
}

// Refuses the model if ModelOpt rotated its weights before quantising them. Only ModelOpt's saved state, `state`,
// records the rotation.
void RequireNoRotation(const Weights& weights, const Model& state) {
  for (const MetadataEntry& entry : state.metadata) {
    const bool is_switch = entry.key.find("quantizer_state.") != std::string::npos &&
                           entry.key.find("._rotate") != std::string::npos &&
                           (entry.key.ends_with("._rotate") || entry.key.ends_with(".enable"));
    if (is_switch && entry.value == "true") weights.Refuse("it rotates its weights, as " + Quoted(entry.key) + " says");
  }
}

void UndoModelOptCompressed(Weights& weights, const Config& /*settings*/) {
  // ModelOpt's save() puts its state in the model's own file, and save_pretrained() puts it in modelopt_state.pth.
  // Check both.
  RequireNoRotation(weights, weights.model());
  const Place beside{weights.model().configuration.folder, "modelopt_state.pth"};
  if (beside.folder && beside.folder->Find(beside.file))
    RequireNoRotation(weights, OpenModel(beside, {}, weights.runtime())->model(Need::kWhateverIsThere));

  for (const std::string& name : weights.StemsOf(kQuantizerScale)) {
    const Tensor& codes = weights.Take(name, {&dtypes::kF8E4M3, &dtypes::kI8, &dtypes::kU8}, 2);
    const Tensor& scale = weights.Take(name + kQuantizerScale);
    if (weights.Find(name + "_quantizer._scale_zeros") != nullptr)
      weights.Refuse(Quoted(name) + " is in ModelOpt's NF4, which is not supported");
    if (*codes.dtype != dtypes::kU8) {
      weights.Put(name, FromBytes(weights, codes, scale));
    } else if (const Tensor* tensor_scale = weights.TakeIfThere(name + "_quantizer._double_scale")) {
      weights.Put(name, Nvfp4Recipe(codes, scale, *tensor_scale, weights.runtime()));
    } else {
      weights.Put(name, FromNibbles(codes, scale, weights.runtime()));
    }
  }
  // Drop the value ranges from calibration, which no weight depends on.
  weights.DropAll("_quantizer._amax");
  weights.DropAll("_quantizer._global_amax");
}

}  // namespace

constexpr Scheme kModelOptCompressed = {"modelopt-compressed",
                                        [](const Tensor& tensor) { return tensor.name.ends_with(kQuantizerScale); },
                                        UndoModelOptCompressed, nullptr};

}  // namespace tensormount::derive
