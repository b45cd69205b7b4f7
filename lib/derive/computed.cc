#include "derive/computed.h"

#include <fmt/core.h>

#include "base/text.h"
#include "model/layout.h"
#include "model/values.h"
#include "source/block_source.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

constexpr uint64_t kComputedBlockBytes = 512 * kKiB;

class ComputedSource final : public BlockSource {
 public:
  ComputedSource(std::string tensor, const DType& dtype, uint64_t size, Formula formula, Runtime& runtime)
      : BlockSource(size, formula.policy, runtime),
        tensor_(std::move(tensor)),
        dtype_(dtype),
        formula_(std::move(formula)) {}

  std::string name() const override { return formula_.inputs.front()->name(); }
  Key identity() const override {
    return identity_.Get([&] {
      KeyBuilder key;
      key.Add("computed with no overflow")
          .Add(formula_.name)
          .Add(dtype_.name)
          .Add(size())
          .Add(BlockAt(0).extent.size)
          .Add(formula_.row_size);
      for (const SourcePtr& input : formula_.inputs) key.Add(input->identity());
      return key.Finish();
    });
  }
  Integrity integrity() const override {
    return std::ranges::min(formula_.inputs, {}, &Source::integrity)->integrity();
  }

 private:
  Block BlockAt(uint64_t offset) const override {
    const uint64_t row_bytes = formula_.row_size * dtype_.block_bytes;
    return FixedBlockAt(offset, std::max(kComputedBlockBytes / row_bytes, formula_.min_rows) * row_bytes);
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const uint32_t width = dtype_.block_bytes;
    Buffer out(block.extent.size);
    const Extent elements{block.extent.offset / width, block.extent.size / width};
    if (formula_.compute(elements, dtype_, out.data(), options)) throw OverflowError(name(), tensor_, dtype_);
    return std::move(out).Share();
  }

  std::string tensor_;
  const DType& dtype_;
  Formula formula_;
  Once<Key> identity_;
};

}  // namespace

Tensor Computed(std::string name, const DType& dtype, Shape shape, Formula formula, Runtime& runtime) {
  const CheckedSize size = dtype.BytesFor(shape);
  if (!size || formula.row_size > kLongestRow) {
    throw Error(kUnsupported, formula.inputs.front()->name(),
                fmt::format("tensor {} is too large to compute, at {}", Quoted(name), ShapeText(shape)),
                "leave it out");
  }
  SourcePtr data =
      *size == 0 ? Zeros(0) : std::make_shared<ComputedSource>(name, dtype, *size, std::move(formula), runtime);
  return {std::move(name), &dtype, std::move(shape), std::move(data)};
}

void RoundFloats(const DType& dtype, std::span<float> values) {
  std::array<uint8_t, 4096> narrow;
  while (!values.empty() && dtype != dtypes::kF32) {
    const std::span<float> some = values.first(std::min(values.size(), narrow.size() / dtype.block_bytes));
    StoreFloats(dtype, some, narrow.data());
    dtype.widen(narrow.data(), some.size(), some.data());
    values = values.subspan(some.size());
  }
}

bool IsOrdinaryFloat(const DType& dtype) {
  return dtype == dtypes::kF32 || dtype == dtypes::kF16 || dtype == dtypes::kBF16;
}

Tensor Transposed(const Tensor& tensor, Runtime& runtime) {
  Shape shape = tensor.shape;
  Strides strides = RowMajorStrides(shape);
  std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
  std::iter_swap(strides.rbegin(), strides.rbegin() + 1);
  return {tensor.name, tensor.dtype, shape,
          Gather(tensor.data, tensor.dtype->block_bytes, shape, strides, runtime, CachePolicy::kOnRequest)};
}

Tensor Constant(float value) {
  std::string bytes;
  Append<float>(bytes, value);
  return {"", &dtypes::kF32, {1}, Literal(std::move(bytes))};
}

}  // namespace tensormount::derive
