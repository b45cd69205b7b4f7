#pragma once

#include <array>
#include <string>

#include "open/opened.h"
#include "source/runtime.h"
#include "tree/names.h"
#include "tree/node.h"

namespace tensormount {

// What a view is made from.
struct ViewInput {
  OpenedPtr opened;
  std::shared_ptr<const Model> model;
  std::shared_ptr<const NameTable> names;
  RuntimePtr runtime;
};

// The same tensors in another tool's convention.
struct View {
  std::string_view name;
  // Why it cannot express a tensor with this stem, or nothing.
  std::string (*objection)(const Tensor&, const std::string& stem);
  DirectoryPtr (*make)(const ViewInput&);
  bool is_for_looking = false;  // It is no copy of the model, so it lacks nothing by leaving a tensor out.
};

extern const View kNpyView, kF32View, kSafetensorsView, kModelView, kAccelerateView, kZarrView, kGgufView, kPngView;
inline constexpr std::array kViews = {&kNpyView,        &kF32View,  &kSafetensorsView, &kModelView,
                                      &kAccelerateView, &kZarrView, &kGgufView,        &kPngView};

// What `view` cannot express, and what the model itself has skipped.
std::vector<Skipped> OmissionsOf(const ViewInput& input, const View& view);

// Whether a loader may be given all tensors as one file. It would not notice that a weight is missing.
bool HasEveryWeight(const ViewInput& input, const View& view);

// Each of `views`, beside its NAME.skipped.txt.
DirectoryPtr ViewsDirectory(const ViewInput& input, const std::vector<const View*>& views);

// The entries of `others`, and STEM + `extension` for each tensor that `view` has no objection to.
DirectoryPtr DirectoryOfTensors(const ViewInput& input, const View& view, std::string extension,
                                std::function<Node(const Tensor&)> make,
                                DirectoryPtr others = std::make_shared<FixedDirectory>());

inline Node ViewFile(SourcePtr data) { return {.data = std::move(data), .repeats_data = true}; }

// A tool's rule for types: a tensor keeps its own where the tool has that, and otherwise becomes float32.
struct TypeRule {
  bool (*has)(const DType&);

  std::string Objection(const Tensor& tensor) const;
  Tensor Apply(const Tensor& tensor, Runtime& runtime) const;
};
extern const TypeRule kNumPyRule, kSafetensorsRule;

// "float32", "uint8", "bool"
std::string NumPyName(const DType& dtype);

}  // namespace tensormount
