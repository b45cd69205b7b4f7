#include "derive/edit.h"

#include <fmt/core.h>

#include "base/edited_text.h"
#include "base/text.h"
#include "derive/inputs.h"
#include "formats/gguf/metadata.h"
#include "formats/writer.h"
#include "model/limits.h"
#include "model/tensor_names.h"

namespace tensormount::derive {
namespace {

std::string TypeAndShape(const Tensor& tensor) {
  return fmt::format("{} {}", tensor.dtype->name, ShapeText(tensor.shape));
}

Tensor ChooseReplacement(const Model& given, const std::string& name) {
  if (given.tensors.size() == 1) return given.tensors.front();
  if (std::ranges::count(given.tensors, name, &Tensor::name) == 1)
    return *std::ranges::find(given.tensors, name, &Tensor::name);
  throw Error(kUsage, given.files.front().name,
              fmt::format("it has {}, and not exactly one of them is named {}", Counted(given.tensors.size(), "tensor"),
                          Quoted(name)),
              "give a file with one tensor");
}

void SetEntry(Model& model, const std::string& key, std::string value, Runtime& runtime) {
  const std::string& file = model.files.front().name;
  if (!IsUtf8(key) || !IsUtf8(value))
    throw Error(kUsage, file, Quoted(key) + " or its new value is not UTF-8 text", "give both in UTF-8");
  const auto old = std::ranges::find(model.metadata, key, &MetadataEntry::key);
  const bool is_typed = model.format == "gguf" ||
                        std::ranges::any_of(model.metadata, [](const MetadataEntry& one) { return !one.type.empty(); });
  MetadataEntry entry{key, std::move(value)};
  if (old != model.metadata.end()) {
    entry.describes_file = old->describes_file;
    entry.type = old->type;
  } else if (is_typed) {
    entry.type = gguf::TypeSuggestedBy(entry);
  }
  if (!entry.type.empty()) entry = gguf::RoundTrip(entry, file, kUsage);
  if (is_typed && !kGgufWriter.holds(entry)) {
    throw Error(kUsage, file,
                fmt::format("a GGUF that is written cannot have {} as {}", Quoted(key), Quoted(entry.value)),
                "leave it as it is; an alignment must be a power of two");
  }
  if (old == model.metadata.end()) {
    runtime.Note(
        fmt::format("{} is a new metadata entry{}", Quoted(key), entry.type.empty() ? "" : ", of type " + entry.type));
    model.metadata.push_back(std::move(entry));
    return;
  }
  *old = std::move(entry);
  const auto is_repeat = [&](const MetadataEntry& one) { return one.key == key; };
  model.metadata.erase(std::remove_if(old + 1, model.metadata.end(), is_repeat), model.metadata.end());
}

}  // namespace

Pass Replace(std::string name, std::string source) {
  return [name = std::move(name), source = std::move(source)](Model& model, Runtime& runtime) {
    const size_t mended = std::erase_if(model.skipped, [&](const Skipped& one) {
      return one.scope == Skipped::Scope::kTensor && one.kind != Skipped::Kind::kStray && one.name == name;
    });
    if (const size_t count = std::ranges::count(model.tensors, name, &Tensor::name) + mended; count != 1) {
      throw Error(kUsage, model.files.front().name,
                  fmt::format("it has {} named {}", Counted(count, "tensor"), Quoted(name)),
                  count == 0 ? SuggestTensorName(model, name) : "rename or drop all but one of them first");
    }
    Tensor tensor = ChooseReplacement(OpenInput(source, model, runtime), name);
    tensor.name = name;
    if (mended > 0) return model.tensors.push_back(std::move(tensor));
    Tensor& old = *std::ranges::find(model.tensors, name, &Tensor::name);
    if (TypeAndShape(old) != TypeAndShape(tensor)) {
      runtime.Warn(fmt::format("{} was {}, and is now {}", Quoted(name), TypeAndShape(old), TypeAndShape(tensor)));
    }
    old = std::move(tensor);
  };
}

Pass Set(std::string key, std::string value) {
  return [key = std::move(key), value = std::move(value)](Model& model, Runtime& runtime) {
    SetEntry(model, key, value, runtime);
  };
}

Pass SetFromFile(std::string key, Path file) {
  return [key = std::move(key), file = std::move(file)](Model& model, Runtime& runtime) {
    const SourcePtr text = OpenInputFile(file, model, runtime);
    RequireAtMost(text->size(), gguf::kLargestMetadata, "bytes", text->name());
    std::string value = DecodeEditedText(text->Head(text->size()).text(), text->name());
    // Editors and `echo` add a final newline. Keep it only in a value of several lines, where it may be intended.
    if (!value.empty() && value.find('\n') == value.size() - 1) value.pop_back();
    SetEntry(model, key, std::move(value), runtime);
  };
}

}  // namespace tensormount::derive
