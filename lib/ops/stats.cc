#include "ops/stats.h"

#include "model/values.h"
#include "ops/ranges.h"

namespace tensormount {
namespace {

// Computes the statistics of `values`, which start at index `first` in their tensor. The type `Sum` must have enough
// range for sums of their squares.
template <typename Sum>
TensorStats Measure(std::span<const double> values, uint64_t first) {
  TensorStats stats;
  Sum sum = 0;
  for (const double& value : values) {
    if (std::isfinite(value)) {
      sum += value;
      stats.min = std::min(stats.min, value);
      stats.max = std::max(stats.max, value);
      stats.zeros += value == 0 ? 1 : 0;
    } else {
      if (std::isnan(value)) {
        ++stats.nans;
      } else {
        ++stats.infinities;
      }
      if (!stats.first_nonfinite) stats.first_nonfinite = first + (&value - values.data());
    }
  }
  stats.finite = values.size() - stats.nans - stats.infinities;
  const Sum mean = sum / static_cast<Sum>(std::max<uint64_t>(stats.finite, 1));
  Sum squared_deviations = 0;
  for (const double value : values) squared_deviations += std::isfinite(value) ? (value - mean) * (value - mean) : 0;
  stats.mean = mean;
  stats.squared_deviations = squared_deviations;
  return stats;
}

// Merges the statistics of one run of values into `whole`. Each run's squared deviations are taken about its own
// mean, and are corrected here for the difference in means. Unlike a raw sum of squares, this stays accurate when the
// mean is large.
void MergeRun(const TensorStats& run, TensorStats& whole) {
  const long double share = static_cast<long double>(run.finite) / std::max<uint64_t>(whole.finite + run.finite, 1);
  const long double shift = run.mean - whole.mean;
  whole.squared_deviations += run.squared_deviations + whole.finite * share * shift * shift;
  whole.mean += share * shift;
  whole.finite += run.finite;
  whole.zeros += run.zeros;
  whole.nans += run.nans;
  whole.infinities += run.infinities;
  whole.min = std::min(whole.min, run.min);
  whole.max = std::max(whole.max, run.max);
  if (!whole.first_nonfinite) whole.first_nonfinite = run.first_nonfinite;
}

auto Histogram(std::span<const double> values, double min, double max) {
  decltype(TensorStats::histogram) bins{};
  const double half_range = max / 2 - min / 2;  // The full range could overflow a double.
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const double place = half_range > 0 ? (value / 2 - min / 2) / half_range : 0.5;
    ++bins[static_cast<size_t>(std::clamp<double>(place * bins.size(), 0, bins.size() - 1))];
  }
  return bins;
}

}  // namespace

Shape TensorStats::FirstNonfiniteIndex() const {
  uint64_t rest = first_nonfinite.value() / (count() / tensor->element_count());
  Shape index = tensor->shape;
  for (size_t axis = index.size(); axis-- > 0; rest /= tensor->shape[axis]) index[axis] = rest % tensor->shape[axis];
  return index;
}

std::vector<TensorStats> ComputeStats(const Model& model, std::span<const uint32_t> selection, bool with_histograms,
                                      Runtime& runtime, Job& job) {
  std::vector<TensorStats> all;
  std::vector<std::optional<ValueReader>> readers(selection.size());
  std::vector<uint64_t> counts(selection.size());
  for (size_t i = 0; i < selection.size(); ++i) {
    const Tensor reals = AsReals(model.tensors[selection[i]]);
    all.push_back({&model.tensors[selection[i]], WhyUndecodable(reals)});
    if (all[i].unchecked.empty()) counts[i] = readers[i].emplace(reals, runtime).count();
  }
  const auto read = [&](size_t index, Extent elements) {
    thread_local std::vector<double> values;
    values.resize(elements.size);
    readers[index]->Read<double>(elements.offset, values, job.read);
    return std::span<const double>(values);
  };
  ForEachRun(counts, job, [&](size_t index, Extent elements) -> OrderedStep {
    const auto measure = readers[index]->is_wide() ? Measure<long double> : Measure<double>;
    return [&whole = all[index], run = measure(read(index, elements), elements.offset)] { MergeRun(run, whole); };
  });
  if (!with_histograms) return all;
  ForEachRun(counts, job, [&](size_t index, Extent elements) -> OrderedStep {
    return [&whole = all[index].histogram, run = Histogram(read(index, elements), all[index].min, all[index].max)] {
      std::ranges::transform(whole, run, whole.begin(), std::plus());
    };
  });
  return all;
}

}  // namespace tensormount
