#pragma once

// Views, which present a model's tensors in other tools' formats under views/.

#include <array>
#include <string>

#include "open/opened.h"
#include "source/runtime.h"
#include "tree/names.h"
#include "tree/node.h"

namespace tensormount {

// The input for building a folder under views/: the model, the file names of its tensors, and the runtime.
struct ViewInput {
  OpenedPtr opened;
  std::shared_ptr<const Model> model;
  std::shared_ptr<const NameTable> names;
  RuntimePtr runtime;
};

// One folder under views/, which presents the model's tensors in another tool's format.
struct View {
  std::string_view name;
  // Returns why the view cannot express a tensor with this file stem, or an empty string if it can.
  std::string (*why_unsupported)(const Tensor&, const std::string& stem);
  DirectoryPtr (*make)(const ViewInput&);
  // The view is for inspection and is not a copy of the model, so a tensor that it leaves out is not a loss.
  bool is_preview = false;
};

extern const View kNpyView, kF32View, kSafetensorsView, kModelView, kAccelerateView, kZarrView, kGgufView, kPngView;
inline constexpr std::array kViews = {&kNpyView,        &kF32View,  &kSafetensorsView, &kModelView,
                                      &kAccelerateView, &kZarrView, &kGgufView,        &kPngView};

// Lists what `view` leaves out: the tensors that its format cannot express, and whatever was skipped when the model was
// read.
std::vector<Skipped> OmissionsOf(const ViewInput& input, const View& view);

// Whether the format of `view` can express every weight. If not, the view must not offer a whole-model file, because a
// loader would not notice the missing weight.
bool HasEveryWeight(const ViewInput& input, const View& view);

// Returns the views/ directory. For each view it has a folder NAME, and a NAME.skipped.txt that lists what the folder
// leaves out.
DirectoryPtr ViewsDirectory(const ViewInput& input, const std::vector<const View*>& views);

// Returns a directory with one entry for each tensor that `view` supports. Each entry's name is the tensor's name,
// escaped by FileStem, plus `extension`. The directory also has the entries of `others`.
DirectoryPtr DirectoryOfTensors(const ViewInput& input, const View& view, std::string extension,
                                std::function<Node(const Tensor&)> make,
                                DirectoryPtr others = std::make_shared<FixedDirectory>());

inline Node ViewFile(SourcePtr data) { return {.data = std::move(data), .repeats_data = true}; }

// The element types that a tool supports. A tensor keeps its type if the tool has it, and otherwise becomes float32.
struct TypeRule {
  bool (*has)(const DType&);

  std::string WhyUnsupported(const Tensor& tensor) const;
  Tensor Apply(const Tensor& tensor, Runtime& runtime) const;
};
extern const TypeRule kNumPyRule, kSafetensorsRule;

// Returns NumPy's name for the type, such as "float32", "uint8" or "bool".
std::string NumPyName(const DType& dtype);

}  // namespace tensormount
