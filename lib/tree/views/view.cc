#include "tree/views/view.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/numpy/array.h"
#include "formats/safetensors/safetensors.h"
#include "model/values.h"

namespace tensormount {
namespace {

class TensorDirectory final : public Directory {
 public:
  TensorDirectory(ViewInput input, const View& view, std::string extension, std::function<Node(const Tensor&)> make,
                  DirectoryPtr others)
      : input_(std::move(input)),
        view_(view),
        extension_(std::move(extension)),
        make_(std::move(make)),
        others_(std::move(others)) {}

  size_t size() const override { return others_->size() + shown().size(); }
  std::string NameAt(size_t index) const override {
    return index < others_->size() ? others_->NameAt(index) : (*input_.names)[TensorAt(index)] + extension_;
  }
  Node At(size_t index) const override {
    return index < others_->size() ? others_->At(index) : make_(input_.model->tensors[TensorAt(index)]);
  }

  std::optional<size_t> Find(std::string_view name) const override {
    if (const std::optional<size_t> other = others_->Find(name)) return other;
    if (!name.ends_with(extension_)) return std::nullopt;
    const std::optional<size_t> tensor = input_.names->Find(name.substr(0, name.size() - extension_.size()));
    const auto place = std::ranges::lower_bound(shown(), tensor.value_or(SIZE_MAX));
    if (place == shown().end() || *place != tensor) return std::nullopt;
    return others_->size() + (place - shown().begin());
  }

 private:
  size_t TensorAt(size_t index) const { return shown().at(index - others_->size()); }

  const std::vector<size_t>& shown() const {
    return shown_.Get([&] {
      std::vector<size_t> indexes;
      for (size_t index = 0; index < input_.names->size(); ++index) {
        if (view_.why_unsupported(input_.model->tensors[index], (*input_.names)[index]).empty())
          indexes.push_back(index);
      }
      return indexes;
    });
  }

  ViewInput input_;
  const View& view_;
  std::string extension_;
  std::function<Node(const Tensor&)> make_;
  DirectoryPtr others_;
  Once<std::vector<size_t>> shown_;
};

std::vector<Skipped> UnsupportedTensors(const ViewInput& input, const View& view) {
  std::vector<Skipped> reasons;
  for (size_t index = 0; index < input.names->size(); ++index) {
    const Tensor& tensor = input.model->tensors[index];
    if (std::string reason = view.why_unsupported(tensor, (*input.names)[index]); !reason.empty()) {
      reasons.push_back(
          {(*input.names)[index], std::move(reason),
           tensor.data->size() > 0 && !view.is_preview ? Skipped::Kind::kWeight : Skipped::Kind::kOtherData});
    }
  }
  return reasons;
}

std::string SkippedList(const ViewInput& input, const View& view) {
  std::string text;
  for (const Skipped& skipped : UnsupportedTensors(input, view))
    text += fmt::format("{}\t{}\n", TableCell(skipped.name), TableCell(skipped.reason));
  for (const Skipped& skipped : input.model->skipped) {
    text += fmt::format("{}\t{}\n", TableCell(FileStem(skipped.name)), TableCell(skipped.reason));
  }
  return text;
}

}  // namespace

std::vector<Skipped> OmissionsOf(const ViewInput& input, const View& view) {
  std::vector<Skipped> omissions = UnsupportedTensors(input, view);
  omissions.insert(omissions.end(), input.model->skipped.begin(), input.model->skipped.end());
  return omissions;
}

bool HasEveryWeight(const ViewInput& input, const View& view) {
  return FindWorstSkipped(OmissionsOf(input, view), Need::kEveryWeight) == nullptr;
}

DirectoryPtr ViewsDirectory(const ViewInput& input, const std::vector<const View*>& views) {
  const auto directory = std::make_shared<FixedDirectory>();
  for (const View* view : views) {
    directory->Add(std::string(view->name), [=] {
      return Node{.directory = WithOmissions(Lazily([=] { return view->make(input); }),
                                             [=] { return OmissionsOf(input, *view); })};
    });
    directory->AddText(fmt::format("{}.skipped.txt", view->name), [=] { return SkippedList(input, *view); });
  }
  return directory;
}

DirectoryPtr DirectoryOfTensors(const ViewInput& input, const View& view, std::string extension,
                                std::function<Node(const Tensor&)> make, DirectoryPtr others) {
  return std::make_shared<TensorDirectory>(input, view, std::move(extension), std::move(make), std::move(others));
}

std::string TypeRule::WhyUnsupported(const Tensor& tensor) const {
  return has(*tensor.dtype) && tensor.dtype->BytesFor(tensor.shape) ? "" : WhyNotWeights(tensor);
}

Tensor TypeRule::Apply(const Tensor& tensor, Runtime& runtime) const {
  return has(*tensor.dtype) ? tensor : CastTo(dtypes::kF32, tensor, runtime);
}

constexpr TypeRule kNumPyRule = {[](const DType& dtype) { return CodeOfType(kNumPyTypes, &dtype).has_value(); }};
constexpr TypeRule kSafetensorsRule = {
    [](const DType& dtype) { return CodeOfType(kSafetensorsTypes, &dtype).has_value(); }};

std::string NumPyName(const DType& dtype) {
  if (dtype == dtypes::kBoolean) return "bool";
  if (dtype == dtypes::kBF16) return "bfloat16";
  using enum DType::Kind;
  const char* kind = dtype.kind == kSigned     ? "int"
                     : dtype.kind == kUnsigned ? "uint"
                     : dtype.kind == kComplex  ? "complex"
                                               : "float";
  return fmt::format("{}{}", kind, 8 * dtype.block_bytes);
}

}  // namespace tensormount
