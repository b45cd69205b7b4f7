#include "derive/lora/merge.h"

#include <fmt/core.h>

#include <Eigen/Core>

#include "base/once.h"
#include "derive/computed.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

using Matrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// A float32 matrix whose memory comes from the pool of reusable buffers.
struct Rows {
  Rows(uint64_t count, uint64_t columns)
      : memory(count * columns * sizeof(float)), matrix(reinterpret_cast<float*>(memory.data()), count, columns) {}
  Rows(const Source& floats, Extent rows, uint64_t columns, const ReadOptions& options) : Rows(rows.size, columns) {
    floats.ReadInto(rows.offset * columns * sizeof(float), memory.span(), options);
  }

  Buffer memory;
  Matrix matrix;
};

class Merger {
 public:
  Merger(const LowRankSum& sum, Runtime& runtime)
      : base_(CastTo(dtypes::kF32, sum.base, runtime).data),
        left_(CastTo(dtypes::kF32, sum.left, runtime).data),
        right_(CastTo(dtypes::kF32, sum.right, runtime).data),
        lengths_(sum.lengths ? CastTo(dtypes::kF32, *sum.lengths, runtime).data : nullptr),
        by_column_(sum.are_lengths_of_columns),
        product_type_(sum.rounds_product ? sum.base.dtype : &dtypes::kF32),
        scale_(sum.scale),
        rows_(sum.base.shape[0]),
        columns_(sum.base.element_count() / rows_),
        rank_(sum.right.shape[0]) {}

  Formula Describe() const {
    // A merge is expensive enough to be worth caching on disk.
    Formula formula{fmt::format("lora {:a} {} {} {}", scale_, rank_, by_column_, product_type_->name),
                    {base_, left_, right_},
                    columns_,
                    CachePolicy::kIfRoom};
    formula.min_rows = std::min<uint64_t>(rank_, 128);  // Each block reads all of `right_`, so avoid small blocks.
    if (lengths_) formula.inputs.push_back(lengths_);
    return formula;
  }

  bool Compute(Extent elements, const DType& dtype, uint8_t* out, const ReadOptions& options) const {
    const Extent rows{elements.offset / columns_, elements.size / columns_};
    Rows sum = Sum(rows, options);
    if (lengths_ && by_column_) {
      sum.matrix.array().rowwise() *= column_factors_.Get([&] { return FindColumnFactors(options); });
    } else if (lengths_) {
      const Rows lengths(*lengths_, rows, 1, options);
      for (Eigen::Index row = 0; row < sum.matrix.rows(); ++row) {
        sum.matrix.row(row) *= lengths.matrix(row, 0) / static_cast<float>(sum.matrix.row(row).cast<double>().norm());
      }
    }
    return StoreFloats(dtype, {sum.matrix.data(), elements.size}, out);
  }

 private:
  using Factors = Eigen::Array<float, 1, Eigen::Dynamic>;

  Rows Sum(Extent rows, const ReadOptions& options) const {
    Rows product(rows.size, columns_);
    product.matrix.noalias() =
        Rows(*left_, rows, rank_, options).matrix * Rows(*right_, {0, rank_}, columns_, options).matrix;
    product.matrix *= scale_;
    RoundFloats(*product_type_, {product.matrix.data(), rows.size * columns_});
    product.matrix += Rows(*base_, rows, columns_, options).matrix;
    return product;
  }

  // Returns DoRA's factor for each column: its trained magnitude divided by its norm. A column's norm depends on every
  // row, so this makes one pass over the whole matrix.
  Factors FindColumnFactors(const ReadOptions& options) const {
    const uint64_t step = DivideUp(kMiB / sizeof(float), columns_);
    Eigen::Array<double, 1, Eigen::Dynamic> squares = Eigen::Array<double, 1, Eigen::Dynamic>::Zero(columns_);
    for (uint64_t first = 0; first < rows_; first += step) {
      const Rows sum = Sum({first, std::min(step, rows_ - first)}, options);
      for (Eigen::Index row = 0; row < sum.matrix.rows(); ++row)
        squares += sum.matrix.row(row).cast<double>().array().square();
    }
    return Rows(*lengths_, {0, 1}, columns_, options).matrix.array() / squares.sqrt().cast<float>();
  }

  SourcePtr base_;
  SourcePtr left_;
  SourcePtr right_;
  SourcePtr lengths_;
  bool by_column_;
  const DType* product_type_;
  float scale_;
  uint64_t rows_;
  uint64_t columns_;
  uint64_t rank_;
  Once<Factors> column_factors_;
};

}  // namespace

Tensor Merged(const LowRankSum& sum, Runtime& runtime) {
  if (sum.base.element_count() == 0) return sum.base;
  const auto merger = std::make_shared<const Merger>(sum, runtime);
  Formula formula = merger->Describe();
  formula.compute = std::bind_front(&Merger::Compute, merger);
  return Computed(sum.base.name, *sum.base.dtype, sum.base.shape, std::move(formula), runtime);
}

}  // namespace tensormount::derive
