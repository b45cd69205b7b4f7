#include "ops/convert.h"

#include <fmt/core.h>

#include <atomic>
#include <unordered_set>

#include "base/text.h"
#include "base/wording.h"
#include "derive/dequantize/dequantize.h"
#include "formats/gguf/ggml_types.h"
#include "model/limits.h"
#include "model/names.h"
#include "model/values.h"
#include "open/standard_names.h"
#include "ops/dependents.h"
#include "ops/verify_opened.h"
#include "source/local.h"

namespace tensormount {
namespace {

// Casts a float or quantised tensor to `options.dtype`. An integer or boolean tensor, such as a counter or a mask, is
// cast only if the output format lacks its type. That cast fails if it would change any value.
Tensor Cast(const Tensor& tensor, const ConvertOptions& options, std::atomic<bool>& has_overflowed, Runtime& runtime) {
  if (options.dtype == nullptr || !WhyUndecodable(tensor).empty()) return tensor;
  const bool is_weight = tensor.dtype->kind == DType::Kind::kFloat || tensor.dtype->kind == DType::Kind::kQuantised;
  if (!is_weight && options.writer->why_unsupported(tensor).empty()) return tensor;
  Rounding rounding{.is_an_error = !is_weight};
  if (options.keep_going) rounding.on_overflow = [&has_overflowed] { has_overflowed = true; };
  Tensor cast = CastTo(*options.dtype, tensor, runtime, std::move(rounding));
  if (cast.shape.empty() && !options.writer->why_unsupported(cast).empty()) {
    runtime.Warn(fmt::format("{} has no scalars, so {} gets shape 1", options.writer->name, Quoted(cast.name)));
    cast.shape = {1};
  }
  return cast;
}

void RequireExact(const Model& model, const std::string& source, const ConvertOptions& options) {
  const Writer& writer = *options.writer;
  if (model.tensors.empty() && &writer != &kGgufWriter) {  // A GGUF may be only a vocabulary.
    throw Error(kUnsupported, source, "it has no tensors", "there is nothing to convert");
  }
  std::unordered_set<std::string_view> names;
  for (const Tensor& tensor : model.tensors) {
    const std::string why_unsupported =
        names.insert(tensor.name).second ? writer.why_unsupported(tensor) : "the name is used twice";
    if (options.dtype != nullptr && tensor.dtype->kind == DType::Kind::kQuantised) {
      throw Error(kUnsupported, source,
                  fmt::format("tensor {} cannot become {}: {}", Quoted(tensor.name), options.dtype->name,
                              WhyUndecodable(tensor)),
                  "convert the unquantised model");
    }
    if (why_unsupported.empty()) continue;
    if (writer.why_unsupported(tensor).empty()) {
      throw Error(kUnsupported, source,
                  fmt::format("{} cannot hold tensor {}: {}", writer.name, Quoted(tensor.name), why_unsupported),
                  "if it is in two shards, put their index beside them; otherwise `extract` writes both");
    }
    throw Error(kUnsupported, source,
                fmt::format("{} cannot hold tensor {}: {}", writer.name, Quoted(tensor.name), why_unsupported),
                options.dtype == nullptr && WhyUndecodable(tensor).empty()
                    ? Remedy("choose another format, or try ", Term::kFloat32Option)
                    : "choose another format");
  }
}

// Throws if the output could have more than kMaxShards shards, since tensormount could not open such a model. Any two
// neighbouring shards together exceed the shard size, so shards are on average at least half full. The shard count is
// therefore at most about 2 * total size / shard size.
void RequireFewEnoughShards(const Model& model, const ConvertOptions& options) {
  const bool cuts_tensors = options.writer->sets == Writer::Sets::kAlways;
  if (options.shard_size && (cuts_tensors || model.tensors.size() > kMaxShards) &&
      model.tensor_bytes() / *options.shard_size >= kMaxShards / 2) {
    throw Error(kUsage, options.writer->name, fmt::format("that could make more than {} shards", kMaxShards),
                {"raise ", Term::kShardSizeOption});
  }
}

bool IsSetFile(const Writer& writer, const std::string& name) {
  return std::ranges::any_of(writer.set_files,
                             [&](const char* glob) { return glob != nullptr && MatchesGlob(glob, name); });
}

// Throws if `folder` has a model in another format that loaders would open in place of the new one. The user must
// remove that model, since we never delete it.
void RequireNotOutranked(const Path& folder, const Writer& writer, Runtime& runtime) {
  if (!std::filesystem::is_directory(folder)) return;
  const std::optional<std::string> standard = FindStandardModel(*LocalFolder(folder, runtime));
  if (!standard || IsSetFile(writer, *standard)) return;
  // An old .bin model is harmless beside new safetensors files, because loaders prefer safetensors.
  if (&writer == &kSafetensorsWriter && standard->find(".bin") != std::string::npos) return;
  throw Error(kRefused, (folder / *standard).native(), "this earlier model would be opened in place of the new one",
              "move it away, or choose another destination");
}

// Throws if a shard index named `file`.index.json exists. Some loaders would follow that index and ignore the new
// single file. An index that this conversion is reading is allowed, because it describes the same model.
void RequireNoOtherIndex(const Path& file, const Runtime& runtime) {
  const Path index = file.native() + ".index.json";
  struct stat status {};
  if (stat(index.c_str(), &status) != 0 || runtime.files.Contains(FileId::Of(status))) return;
  throw Error(kRefused, index.native(), "it is from an earlier model, and could be loaded in place of the new one",
              "move it away, or choose another destination");
}

// Throws if `folder` has a PEFT adapter, because the transformers library would apply the adapter to the new model. The
// adapter is allowed if it was meant for these weights. We assume so if the source model is also in `folder`, and no
// other file (such as an adapter) has been merged into the model.
void RequireNoAdapter(const Path& folder, const Model& model) {
  const Path adapter = folder / "adapter_config.json";
  if (!LinkStatus(adapter)) return;
  const Path source = model.files.front().disk_path();
  if (model.inputs.empty() && !source.empty() &&
      WithParentResolved(source).parent_path() == std::filesystem::canonical(folder))
    return;
  throw Error(kRefused, adapter.native(), "it is left from another model, and a loader would use it with the new one",
              "move it away, or choose another destination");
}

// Throws if the model stores quantised values. Call this before a cast, because the cast would make the quantised
// values look like real weights. Also call it before dropping metadata that may hold quantisation scales. `harm`
// describes the problem for the error message.
void RequireUnquantised(const Model& model, const std::string& source, std::string_view harm) {
  const derive::Quantisation quantisation = derive::QuantisationOf(model);
  if (!quantisation.has_codes) return;
  throw Error(kUnsupported, source, fmt::format("it is quantised (scheme: {}), and {}", quantisation.scheme, harm),
              {"get its weights with ", Term::kDequantizeOption});
}

}  // namespace

void RequireWritable(const ConvertOptions& options) {
  const Writer& writer = *options.writer;
  if (options.shard_size && writer.sets == Writer::Sets::kNever) {
    throw Error(kUsage, "the format", fmt::format("{} has no shards", writer.name),
                {"leave out ", Term::kShardSizeOption});
  }
  const bool is_set = options.shard_size || writer.sets == Writer::Sets::kAlways;
  if (is_set && options.compression != Compression::kNone && !writer.compresses_sets) {
    throw Error(kUsage, "the compression",
                fmt::format("it wraps a single file, and this would be a {} set", writer.name),
                {"leave out ", Term::kCompressionOption, ", or write a modelcontainer"});
  }
}

const Writer* WriterFor(const Path& destination) {
  const std::string extension = destination.extension();
  const auto* writer = std::ranges::find(kWriters, extension, &Writer::extension);
  return extension.empty() || writer == kWriters.end() ? nullptr : *writer;
}

Converted ConvertModel(const Opened& opened, const ConvertOptions& options, const Destination& destination,
                       Runtime& runtime, Job& job) {
  const Writer& writer = *options.writer;
  RequireWritable(options);
  const Model& model = opened.model(options.keep_going ? Need::kWhateverIsThere : Need::kEveryWeight);
  const std::string& source = opened.provenance().name();
  if (options.dtype != nullptr)
    RequireUnquantised(model, source, "a cast would write its quantised values as if they were weights");
  Model output_model;
  std::vector<std::atomic<bool>> has_overflowed(model.tensors.size());
  for (const Tensor& tensor : model.tensors) {
    output_model.tensors.push_back(Cast(tensor, options, has_overflowed[output_model.tensors.size()], runtime));
  }
  const bool is_verbatim = model.verbatim && model.format == writer.name && options.dtype == nullptr;
  if (!is_verbatim) RequireExact(output_model, source, options);
  RequireFewEnoughShards(output_model, options);

  Converted converted{output_model.tensors.size()};
  for (const Skipped& skipped : model.skipped) {
    if (Violates(skipped, Need::kEveryWeight)) converted.tensors_left_out.push_back(skipped.name);
  }
  std::unordered_set<std::string_view> keys;
  for (const MetadataEntry& entry : model.metadata) {
    if (is_verbatim || (writer.holds(entry) && keys.insert(entry.key).second)) {
      output_model.metadata.push_back(entry);
    } else if (!entry.describes_file) {
      converted.metadata_left_out.push_back(entry.key);
    }
  }
  if (std::ranges::any_of(converted.metadata_left_out, IsQuantiserSetting))
    RequireUnquantised(model, source, fmt::format("{} cannot hold the metadata that has its scales", writer.name));
  if (options.dtype != nullptr) ggml::SetFileType(*options.dtype, output_model.metadata);
  if (!is_verbatim && writer.cautions != nullptr) {
    for (const std::string& caution : writer.cautions(output_model)) runtime.Warn(caution);
  }

  const bool is_set = options.shard_size || writer.sets == Writer::Sets::kAlways;
  const StagedOutput staged(destination, runtime,
                            [&](const Path& file) { return is_set && IsSetFile(writer, file.filename()); });
  if (is_set) RequireNotOutranked(staged.destination(), writer, runtime);
  if (!is_set) RequireNoOtherIndex(staged.destination(), runtime);
  if (is_set && &writer == &kSafetensorsWriter) RequireNoAdapter(staged.destination(), model);
  if (const std::string name = staged.destination().filename(); IsStandardName(name) && !name.starts_with("adapter_"))
    RequireNoAdapter(staged.destination().parent_path(), model);
  RequireNoDependents(staged.destination(), runtime);
  RequirePublishedHashes(opened, runtime, job);
  job.total_bytes += output_model.tensor_bytes();
  const Output output{staged, job, options.shard_size, options.compression};
  if (is_verbatim) {
    output.WriteSingleFile(*model.verbatim);
  } else {
    writer.write(output_model, output);
  }
  staged.Commit();
  for (size_t index = 0; index < output_model.tensors.size(); ++index) {
    if (has_overflowed[index]) converted.overflowed.push_back(output_model.tensors[index].name);
  }
  return converted;
}

}  // namespace tensormount
