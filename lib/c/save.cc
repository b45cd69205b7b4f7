#include "c/save.h"

#include <fmt/core.h>

#include "base/text.h"
#include "c/library_runtime.h"
#include "formats/safetensors/safetensors.h"
#include "model/limits.h"
#include "ops/pack.h"
#include "source/borrowed.h"

namespace tensormount {
namespace {

std::string StringOf(tensormount_text text) { return text.size == 0 ? "" : std::string(text.data, text.size); }

Tensor TensorOf(const tensormount_array& array) {
  const std::string name = StringOf(array.name);
  const auto fail = [&](const std::string& cause) {
    throw Error(kUsage, "tensor " + Quoted(name), cause, "correct that");
  };
  const std::string_view type_name = array.dtype != nullptr ? array.dtype : "";
  const DType* dtype = TypeOfCode(kSafetensorsTypes, type_name);
  if (dtype == nullptr) fail("safetensors has no type " + Quoted(type_name));
  if (array.rank > kMaxDimensions) fail(fmt::format("it has more than {} dimensions", kMaxDimensions));
  const Shape shape(array.shape, array.shape + array.rank);
  if (dtype->BytesFor(shape) != array.size)
    fail(fmt::format("it has {} bytes, which is not {} of {}", array.size, ShapeText(shape), type_name));
  if (array.data == nullptr && array.size > 0) fail("it has no data");
  return {name, dtype, shape, Borrowed({static_cast<const uint8_t*>(array.data), array.size})};
}

std::optional<std::vector<MetadataEntry>> MetadataOf(const tensormount_save_options& options) {
  if (options.metadata == nullptr) return std::nullopt;
  std::vector<MetadataEntry> metadata;
  for (size_t pair = 0; pair < options.metadata_count; ++pair)
    metadata.push_back({StringOf(options.metadata[2 * pair]), StringOf(options.metadata[2 * pair + 1])});
  return metadata;
}

PackOptions PackOptionsOf(const tensormount_save_options& options) {
  if (options.parity > 100) throw Error(kUsage, "parity", "it is a percentage", "give a number from 0 to 100");
  return {.shard_size = options.shard_size > 0 ? std::optional(options.shard_size) : std::nullopt,
          .bases = StringsOf(options.bases),
          .parity = options.parity,
          .smallest = options.smallest != 0};
}

}  // namespace

std::vector<std::string> StringsOf(const char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

std::unique_ptr<Saved> Save(const Path& path, std::span<const tensormount_array> arrays,
                            const tensormount_save_options& options, Job& job) {
  RequireAtMost(arrays.size(), kMaxTensors, "tensors", path.native());
  std::vector<Tensor> tensors;
  std::ranges::transform(arrays, std::back_inserter(tensors), TensorOf);
  std::ranges::stable_sort(tensors, {}, &Tensor::name);  // Sort by name, as the safetensors library does.

  Settings settings = ParseSettings(StringsOf(options.options), path);
  // The new pack may store only its differences from a base model. Always verify such a base with SHA-256 first, as the
  // `pack` command does.
  settings.verify = true;
  settings.verify_sha256 = true;
  auto saved = std::make_unique<Saved>();
  Mutex mutex;
  const auto keep_warning = [&](std::string_view line) {
    const Lock lock(mutex);
    saved->warning_texts.emplace_back(line);
  };
  PackReport report;
  {
    const RuntimePtr runtime = Runtime::Start(LibraryRuntime(settings, job.read.stop, keep_warning));
    job.threads = runtime->threads;
    report = PackTensors(tensors, MetadataOf(options), settings.open, PackOptionsOf(options),
                         {.path = path, .force = true}, *runtime, job);
  }
  saved->size = report.total.original;
  saved->stored_size = report.total.stored;
  saved->report_text = OneLine(AsJson(report));
  saved->report = saved->report_text.c_str();
  for (const std::string& warning : saved->warning_texts) saved->warning_list.push_back(warning.c_str());
  saved->warning_list.push_back(nullptr);
  saved->warnings = saved->warning_list.data();
  return saved;
}

}  // namespace tensormount
