// Reads a model from its Ollama manifest. The manifest's layers (the model's files) must be in the same folder, under
// the names that ollama::ReadLayers gives them.
#include "formats/ollama.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/read_model.h"

namespace tensormount {
namespace {

constexpr std::string_view kLayerType = "application/vnd.ollama.image.";

bool IsGgufLayer(const std::string& type) {
  return type == "model" || type == "projector" || type == "adapter" || type == "draft";
}

std::string TextAt(simdjson::dom::element object, const char* key) {
  std::string_view value;
  return object[key].get(value) == simdjson::SUCCESS ? std::string(value) : "";
}

std::string HashIn(simdjson::dom::element entry, const Source& manifest) {
  const std::string digest = TextAt(entry, "digest");
  if (!digest.starts_with("sha256:") || !ParseDigest(digest.substr(7)))
    throw Error(kMalformed, manifest.name(), "an entry has no valid digest", "pull the model again");
  return digest.substr(7);
}

// Recognises an Ollama manifest whose file name ends in manifest.json. This excludes the manifests in Ollama's own
// models directory, where the model's files are not beside the manifest. The user must open those models with an
// ollama:// URL.
bool RecogniseManifest(const Probe& probe) {
  return probe.stored->name().ends_with(ollama::kManifestName) && probe.HasAt(0, "{") &&
         probe.Mentions("\"schemaVersion\"") &&
         (probe.Mentions(kLayerType) || probe.stored->name().starts_with(ollama::kScheme));
}

std::vector<std::string> LayerFiles(const Input& input) {
  std::vector<std::string> names;
  for (const ollama::Layer& layer : ollama::ReadLayers(*input.file)) names.push_back(layer.file);
  return names;
}

Model ReadManifest(const Input& input) {
  const std::vector<ollama::Layer> layers = ollama::ReadLayers(*input.file);
  std::vector<std::string> weights;
  for (const ollama::Layer& layer : layers) {
    if (layer.type == "tensor" || layer.type == "model") weights.push_back(layer.file);
  }
  if (weights.empty())
    throw Error(kAbsent, input.file->name(), "this model has no weights on this machine", "pull one that runs locally");
  Model model = weights.size() == 1 ? ReadListedShard(input, weights[0])
                                    : ReadShards(input, {}, weights.size(),
                                                 [&](size_t index) { return ReadListedShard(input, weights[index]); });
  for (const ollama::Layer& layer : layers) {
    if (layer.type == "tensor" || layer.type == "model") continue;
    const SourcePtr file = input.RawSibling(layer.file, model);
    if (layer.type == "adapter") {
      model.skipped.push_back({"files/" + layer.file,
                               "it is an adapter that Ollama applies to these tensors as it runs",
                               Skipped::Kind::kWeight, Skipped::Scope::kFile});
    } else if (IsGgufLayer(layer.type)) {
      input.runtime.Note(fmt::format("{}: its {} is not part of these tensors, but is files/{}",
                                     input.folder->Describe(""), layer.type, layer.file));
    } else if (layer.type != "json" && file->size() <= kMiB) {
      // The final `true` sets MetadataEntry::describes_file. The GGUF writer omits entries with that flag, so this
      // Ollama-specific metadata does not end up in a converted model.
      model.metadata.push_back(
          {"ollama." + layer.file.substr(0, layer.file.rfind('.')), std::string(file->Head(kMiB).text()), true});
    }
  }
  return model;
}

}  // namespace

std::vector<ollama::Layer> ollama::ReadLayers(const Source& manifest) {
  const JsonInput json(manifest, {0, manifest.size()}, "the manifest");
  std::vector<Layer> layers;
  simdjson::dom::array list;
  if (json.root()["layers"].get(list) != simdjson::SUCCESS) return layers;
  std::set<std::string> taken = {kManifestName};
  size_t repeats = 0;
  for (const simdjson::dom::element item : list) {
    RequireAtMost(layers.size(), kMaxShards, "layers", manifest.name());
    const std::string media_type = TextAt(item, "mediaType");
    const std::string type = media_type.substr(media_type.rfind('.') + 1);
    std::string stem = TextAt(item, "name").empty() ? type : TextAt(item, "name");
    std::ranges::replace_if(
        stem, [](char c) { return c == '/' || c == '\0'; }, '_');
    stem = std::string(Trimmed(stem.substr(0, 200), "."));
    const std::string extension = type == "json"                           ? ""
                                  : IsGgufLayer(type)                      ? ".gguf"
                                  : type == "tensor"                       ? ".safetensors"
                                  : type == "params" || type == "messages" ? ".json"
                                                                           : ".txt";
    if (stem.empty()) stem = "layer";
    std::string file = stem + extension;
    while (!taken.insert(file).second) file = fmt::format("{}.{}{}", stem, ++repeats + 1, extension);
    layers.push_back({type, HashIn(item, manifest), file});
  }
  return layers;
}

std::optional<std::vector<ollama::Variant>> ollama::ReadVariants(const Source& manifest) {
  const JsonInput json(manifest, {0, manifest.size()}, "the manifest");
  simdjson::dom::array list;
  if (json.root()["manifests"].get(list) != simdjson::SUCCESS) return std::nullopt;
  std::vector<Variant> variants;
  for (const simdjson::dom::element item : list) {
    RequireAtMost(variants.size(), kMaxShards, "manifests", manifest.name());
    Variant& variant = variants.emplace_back(Variant{.runner = TextAt(item, "runner")});
    if (item["layers"].is_array()) {
      variant.text = simdjson::minify(item);
    } else {
      variant.hash = HashIn(item, manifest);
    }
  }
  constexpr std::array<std::string_view, 2> kGgufRunners = {"llamacpp", "ggml"};
  std::ranges::stable_sort(variants, {},
                           [&](const Variant& one) { return std::ranges::find(kGgufRunners, one.runner); });
  return variants;
}

const Format kOllamaManifest = {
    .recognise = RecogniseManifest, .read = ReadManifest, .members = LayerFiles, .is_index = true};

}  // namespace tensormount
