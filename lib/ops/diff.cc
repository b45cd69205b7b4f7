#include "ops/diff.h"

#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "derive/hub_names.h"
#include "model/names.h"
#include "model/values.h"
#include "ops/ranges.h"

namespace tensormount {
namespace {

// Pairs the items of two lists by name, in natural order. Items with a repeated name are paired in list order.
template <typename Item>
std::vector<std::pair<const Item*, const Item*>> PairUp(const std::vector<Item>& a, const std::vector<Item>& b,
                                                        std::string Item::*name, const auto& wanted) {
  std::map<std::string_view, std::array<std::vector<const Item*>, 2>, decltype(&NaturalLess)> by_name(NaturalLess);
  for (size_t side = 0; side < 2; ++side) {
    for (const Item& item : side == 0 ? a : b) {
      if (wanted(item)) by_name[item.*name][side].push_back(&item);
    }
  }
  std::vector<std::pair<const Item*, const Item*>> pairs;
  for (auto& [key, sides] : by_name) {
    for (auto& side : sides) side.resize(std::max(sides[0].size(), sides[1].size()));
    for (size_t i = 0; i < sides[0].size(); ++i) pairs.emplace_back(sides[0][i], sides[1][i]);
  }
  return pairs;
}

bool StoredAlike(const Tensor& a, const Tensor& b) {
  const auto multiplier = [](const Tensor& tensor) { return std::bit_cast<uint32_t>(tensor.multiplier.value_or(1)); };
  return *a.dtype == *b.dtype && a.order == b.order && multiplier(a) == multiplier(b) &&
         a.data->size() == b.data->size();
}

// Returns, for each pair, whether the two tensors' raw bytes differ. This pass is cheap: identical tensors need no
// decoding, and different tensors usually differ in the first range that is read.
std::vector<std::atomic<bool>> FindUnequalBytes(const std::vector<TensorDifference>& pairs, Job& job) {
  std::vector<std::atomic<bool>> unequal(pairs.size());
  std::vector<SourcePtr> sources;
  std::vector<size_t> owners;
  for (size_t index = 0; index < pairs.size(); ++index) {
    const TensorDifference& pair = pairs[index];
    if (pair.a == nullptr || pair.b == nullptr || pair.shape_changed) continue;
    unequal[index] = !StoredAlike(*pair.a, *pair.b);
    if (unequal[index]) continue;
    sources.push_back(pair.a->data);
    owners.push_back(index);
    job.total_bytes += pair.a->data->size();
  }
  ForEachRange(sources, job, [&](size_t source, Extent extent) {
    const size_t index = owners[source];
    if (!unequal[index] &&
        sources[source]->Read(extent, job.read).text() != pairs[index].b->data->Read(extent, job.read).text()) {
      unequal[index] = true;
    }
  });
  return unequal;
}

template <typename Real>
ValueDifference CompareRun(const ValueReader& a, const ValueReader& b, Extent elements, const DiffOptions& options,
                           const ReadOptions& read) {
  thread_local std::array<std::vector<Real>, 2> values;
  for (auto& side : values) side.resize(elements.size);
  a.Read<Real>(elements.offset, values[0], read);
  b.Read<Real>(elements.offset, values[1], read);
  uint64_t differing = 0;
  Real largest = 0;
  Real squared_error = 0;
  Real squared_norm = 0;
  for (size_t i = 0; i < elements.size; ++i) {
    const Real x = values[0][i];
    const Real y = values[1][i];
    if (std::isfinite(x) && std::isfinite(y)) {
      const Real error = std::abs(x - y);
      differing += error > options.atol + options.rtol * std::abs(x) ? 1 : 0;
      largest = std::max(largest, error);
      squared_error += error * error;
      squared_norm += x * x;
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      ++differing;
      largest = squared_error = INFINITY;
    }
  }
  return {elements.size, differing, static_cast<double>(largest), squared_error, squared_norm};
}

void CompareValues(const std::vector<TensorDifference*>& pairs, const DiffOptions& options, Runtime& runtime,
                   Job& job) {
  std::vector<std::pair<ValueReader, ValueReader>> readers;
  std::vector<uint64_t> counts;
  for (TensorDifference* pair : pairs) {
    readers.emplace_back(ValueReader(AsReals(*pair->a), runtime), ValueReader(AsReals(*pair->b), runtime));
    counts.push_back(readers.back().first.count());
    pair->values.emplace();
  }
  ForEachRun(counts, job, [&](size_t index, Extent elements) -> OrderedStep {
    const auto& [a, b] = readers[index];
    const auto compare = a.is_wide() || b.is_wide() ? CompareRun<long double> : CompareRun<double>;
    return [&whole = *pairs[index]->values, run = compare(a, b, elements, options, job.read)] {
      whole = {whole.count + run.count, whole.differing + run.differing, std::max(whole.largest, run.largest),
               whole.squared_error + run.squared_error, whole.squared_norm + run.squared_norm};
    };
  });
  for (TensorDifference* pair : pairs) {
    if (pair->values->differing == 0) pair->values.reset();
  }
}

std::string WhyIncomparable(const Tensor& a, const Tensor& b) {
  if ((a.dtype->kind == DType::Kind::kComplex) != (b.dtype->kind == DType::Kind::kComplex)) {
    return "only one is complex";
  }
  const std::string reason = WhyUndecodable(AsReals(a));
  return reason.empty() ? WhyUndecodable(AsReals(b)) : reason;
}

std::vector<MetadataDifference> DiffMetadata(const Model& a, const Model& b, bool only_scales) {
  const auto value = [](const MetadataEntry* entry) {
    return entry != nullptr ? std::optional(entry->value) : std::nullopt;
  };
  std::vector<MetadataDifference> found;
  for (const auto& [x, y] : PairUp(a.metadata, b.metadata, &MetadataEntry::key, [&](const MetadataEntry& entry) {
         return only_scales ? IsQuantiserSetting(entry.key) : !entry.describes_file;
       })) {
    if (value(x) != value(y)) found.push_back({(x != nullptr ? x : y)->key, value(x), value(y)});
  }
  return found;
}

bool HaveEqualFiles(const Model& a, const Model& b, Job& job) {
  if (!std::ranges::equal(a.files, b.files, {}, &ModelFile::size, &ModelFile::size)) return false;
  std::vector<SourcePtr> files;
  std::ranges::transform(a.files, std::back_inserter(files), &ModelFile::stored);
  for (const SourcePtr& file : files) job.total_bytes += file->size();
  std::atomic<bool> are_equal = true;
  ForEachRange(files, job, [&](size_t index, Extent extent) {
    if (are_equal &&
        files[index]->Read(extent, job.read).text() != b.files[index].stored->Read(extent, job.read).text()) {
      are_equal = false;
    }
  });
  return are_equal;
}

// Lists the items that either model could not read as tensors. If the two models' files are byte-for-byte identical,
// those items must be equal too, and the list is empty.
std::vector<Skipped> FindNotCompared(const Model& a, const Model& b, const std::string& glob, Job& job) {
  std::vector<Skipped> found;
  for (const auto& [x, y] : PairUp(a.skipped, b.skipped, &Skipped::name, [&](const Skipped& skipped) {
         return Violates(skipped, Need::kAllData) && MatchesGlob(glob, skipped.name);
       })) {
    found.push_back(x != nullptr ? *x : *y);
  }
  if (!found.empty() && HaveEqualFiles(a, b, job)) found.clear();
  return found;
}

bool HasGgufNames(const Model& model) {
  return std::ranges::any_of(model.tensors, [](const Tensor& tensor) { return tensor.name.starts_with("blk."); });
}

std::shared_ptr<const std::array<Model, 2>> PairAcrossFormats(const Model& a, const Model& b, Runtime& runtime) {
  if (HasGgufNames(a) == HasGgufNames(b)) return nullptr;
  const auto both = std::make_shared<std::array<Model, 2>>(std::array{a, b});
  const size_t gguf = HasGgufNames(a) ? 0 : 1;
  return derive::PairWithHubModel(both->at(gguf), both->at(1 - gguf), runtime) ? both : nullptr;
}

}  // namespace

double ValueDifference::relative_error() const {
  return static_cast<double>(std::isinf(squared_error) ? squared_error : std::sqrt(squared_error / squared_norm));
}

Differences Diff(const Opened& left, const Opened& right, const std::string& glob, const DiffOptions& options,
                 Runtime& runtime, Job& job) {
  if (!(options.atol >= 0 && options.rtol >= 0 && std::isfinite(options.atol + options.rtol))) {
    throw Error(kUsage, "a tolerance", "it is not a finite number", "give one such as 0 or 1e-3");
  }
  const auto paired = PairAcrossFormats(left.model(Need::kNothingLost), right.model(Need::kNothingLost), runtime);
  const Model& a = paired ? paired->front() : left.model(Need::kNothingLost);
  const Model& b = paired ? paired->back() : right.model(Need::kNothingLost);
  Differences result{.not_compared = FindNotCompared(a, b, glob, job), .paired = paired};
  for (const auto& [x, y] : PairUp(a.tensors, b.tensors, &Tensor::name,
                                   [&](const Tensor& tensor) { return MatchesGlob(glob, tensor.name); })) {
    const bool both = x != nullptr && y != nullptr;
    result.tensors.push_back(
        {x, y, both && x->shape != y->shape, both && *x->dtype != *y->dtype && !options.ignore_dtype});
    result.matched += both ? 1 : 0;
  }

  const std::vector<std::atomic<bool>> unequal = FindUnequalBytes(result.tensors, job);
  std::vector<TensorDifference*> to_decode;
  for (size_t index = 0; index < unequal.size(); ++index) {
    TensorDifference& pair = result.tensors[index];
    if (!unequal[index]) continue;
    pair.undecodable = WhyIncomparable(*pair.a, *pair.b);
    if (pair.undecodable.empty()) to_decode.push_back(&pair);
  }
  CompareValues(to_decode, options, runtime, job);

  result.equal = std::erase_if(result.tensors, [](const TensorDifference& pair) {
    return pair.a != nullptr && pair.b != nullptr && !pair.shape_changed && !pair.dtype_changed && !pair.values &&
           pair.undecodable.empty();
  });
  if (options.sort_by_error) {
    std::ranges::stable_sort(result.tensors, std::greater(), [](const TensorDifference& pair) {
      return pair.values && !std::isnan(pair.values->relative_error()) ? pair.values->relative_error() : -1;
    });
  }
  // Quantisation scales in the metadata affect tensor values, so they are compared even with `ignore_metadata`.
  result.metadata = DiffMetadata(a, b, options.ignore_metadata);
  if (!options.ignore_metadata)
    result.files = DiffConfiguration(a.configuration, b.configuration, options.ignore_dtype);
  return result;
}

std::string SuggestPrefix(const Model& a, const Model& b) {
  for (const auto& [longer, shorter] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    std::set<std::string_view> names;
    for (const Tensor& tensor : shorter->tensors) names.insert(tensor.name);
    for (const Tensor& tensor : longer->tensors) {
      const std::string_view name = tensor.name;
      for (size_t at = name.find_first_of("./"); at != std::string_view::npos; at = name.find_first_of("./", at + 1)) {
        const size_t end = at + 1;
        if (names.contains(name.substr(end))) return std::string(name.substr(0, end));
      }
    }
  }
  return "";
}

}  // namespace tensormount
