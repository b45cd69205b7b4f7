// Reads a folder that the `extract` command wrote, and that the user may have edited since. Its index.json describes
// the files under tensors/ and metadata/.
#include <fmt/core.h>

#include <set>

#include "base/edited_text.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/gguf/ggml_types.h"
#include "formats/gguf/metadata.h"
#include "formats/json_input.h"
#include "formats/safetensors/safetensors.h"

namespace tensormount {
namespace {

constexpr const char* kTreeIndex = "index.json";

std::string Unescaped(std::string_view stem) {
  std::string name;
  for (size_t at = 0; at < stem.size(); ++at) {
    const std::optional<uint64_t> byte =
        stem[at] == '%' && at + 2 < stem.size() ? ParseWhole(stem.substr(at + 1, 2), 16) : std::nullopt;
    name += byte ? static_cast<char>(*byte) : stem[at];
    at += byte ? 2 : 0;
  }
  return name;
}

// Decodes a metadata file that the user edited, dropping what editors add, such as a final newline.
std::string EditedValue(std::string_view saved, const std::string& file, bool keeps_last_newline) {
  std::string value = DecodeEditedText(saved, file);
  if (!keeps_last_newline && value.ends_with('\n')) value.pop_back();
  return value;
}

class TreeReader {
 public:
  explicit TreeReader(const Checkpoint& tree)
      : folder_(*tree.folder),
        model_{.format = "tree", .files = {tree.Open(kTreeIndex)}},
        index_(*model_.files[0].stored, {0, model_.files[0].size}, "the index") {}

  Model Read() && {
    if (MetadataText(Field(index_.element(), "version")) != "1") Fail("its version is unknown");
    for (const simdjson::dom::element tensor : List(index_.element(), "tensors")) AddTensor(tensor);
    for (const std::string& path : Unlisted("tensors")) {
      model_.skipped.push_back({path, "index.json does not list it", Skipped::Kind::kWeight, Skipped::Scope::kFile});
    }
    for (const simdjson::dom::element one : List(index_.element(), "skipped")) {
      const bool is_weight = Text(one, "is_weight") != "false";
      model_.skipped.push_back(
          {NameIn(one), Text(one, "reason"), is_weight ? Skipped::Kind::kWeight : Skipped::Kind::kOtherData});
    }
    // Early releases of `extract` wrote no "metadata" list.
    if (index_.root()["metadata"].error() == simdjson::SUCCESS) {
      for (const simdjson::dom::element entry : List(index_.element(), "metadata")) AddListedEntry(entry);
    }
    const bool is_typed = Text(index_.element(), "format") == "gguf";
    for (const std::string& path : Unlisted("metadata")) {
      const std::string saved = ReadText(path);
      const bool has_several_lines = std::ranges::count(saved, '\n') > 1;
      MetadataEntry entry{Unescaped(Path(path).filename().native()),
                          EditedValue(saved, folder_.Describe(path), has_several_lines)};
      if (is_typed) entry.type = gguf::TypeSuggestedBy(entry);
      model_.metadata.push_back(is_typed ? gguf::RoundTrip(entry, folder_.Describe(path), kMalformed) : entry);
    }
    if (folder_.Find("files/config.json")) TakeOriginalConfiguration();
    return std::move(model_);
  }

 private:
  [[noreturn]] void Fail(std::string_view cause) const {
    throw Error(kMalformed, model_.files[0].name, cause, "correct it, or extract the model again");
  }

  simdjson::dom::element Field(simdjson::dom::element object, const char* key) const {
    simdjson::dom::element value;
    if (object[key].get(value) != simdjson::SUCCESS) Fail(fmt::format("{} is missing", Quoted(key)));
    return value;
  }
  simdjson::dom::array List(simdjson::dom::element object, const char* key) const {
    simdjson::dom::array list;
    if (Field(object, key).get(list) != simdjson::SUCCESS) Fail(fmt::format("{} is no list", Quoted(key)));
    return list;
  }
  // Returns an empty string if `object` lacks `key`.
  static std::string Text(simdjson::dom::element object, const char* key) {
    simdjson::dom::element value;
    return object[key].get(value) == simdjson::SUCCESS ? MetadataText(value) : "";
  }
  std::string NameIn(simdjson::dom::element object) const {
    const std::string bytes = FromHex(Text(object, "name_hex")).value_or("");
    return bytes.empty() ? MetadataText(Field(object, "name")) : bytes;
  }

  // Takes the model's configuration from files/, where `extract` copied the model's original files. Ignores any file
  // that index.json lists as "outdated". If the user has put a configuration file beside index.json, that file
  // overrides the copy in files/.
  void TakeOriginalConfiguration() {
    Configuration& configuration = model_.configuration;
    configuration.folder = folder_.Subfolder("files");
    if (index_.root()["outdated"].error() == simdjson::SUCCESS) {
      for (const simdjson::dom::element name : List(index_.element(), "outdated"))
        configuration.changed[MetadataText(name)] = nullptr;
    }
    for (const char* name : kConfigurationFiles) {
      if (folder_.Find(name)) configuration.changed[name] = folder_.Open(name);
    }
  }

  SourcePtr Open(const std::string& path) {
    return model_.files.emplace_back(ModelFile::Of(folder_.Open(path))).stored;
  }

  std::string ReadText(const std::string& path) {
    const SourcePtr file = Open(path);
    text_bytes_ += file->size();
    RequireAtMost(text_bytes_, 4 * gguf::kLargestMetadata, "bytes of metadata", file->name());
    return std::string(file->Head(file->size()).text());
  }

  // Lists the files in `subfolder` that index.json does not mention. Names that begin with a dot or end with a tilde
  // are ignored as an editor's temporary files, since `extract` never writes such names.
  std::vector<std::string> Unlisted(const std::string& subfolder) const {
    std::vector<std::string> paths;
    if (!folder_.Find(subfolder) && !folder_.is_remote()) return paths;
    for (const FolderEntry& file : folder_.Subfolder(subfolder)->Files()) {
      const std::string path = JoinPath(subfolder, file.name);
      if (!listed_.contains(path) && !file.name.starts_with('.') && !path.ends_with('~')) paths.push_back(path);
    }
    return paths;
  }

  void AddTensor(simdjson::dom::element description) {
    Tensor tensor{NameIn(description)};
    const std::string path = MetadataText(Field(description, "path"));
    const std::string type = MetadataText(Field(description, "dtype"));
    listed_.insert(path);
    for (const simdjson::dom::element size : List(description, "shape")) {
      if (size.get(tensor.shape.emplace_back()) != simdjson::SUCCESS) Fail(Quoted(tensor.name) + " has no valid shape");
    }
    RequireAtMost(tensor.shape.size(), kMaxDimensions, "dimensions", model_.files[0].name);
    tensor.dtype = type == dtypes::kC128.name ? &dtypes::kC128 : TypeOfCode(kSafetensorsTypes, type);
    if (tensor.dtype == nullptr) tensor.dtype = ggml::TypeNamed(type);
    if (tensor.dtype == nullptr) return model_.skipped.push_back({tensor.name, "a tree cannot have its type, " + type});
    if (!folder_.Find(path)) return model_.skipped.push_back({tensor.name, path + " is missing", Skipped::Kind::kLost});
    tensor.data = Open(path);
    const bool cuts_a_block = tensor.dtype->kind == dtypes::kQuantised && !tensor.shape.empty() &&
                              tensor.shape.back() % tensor.dtype->block_elements != 0;
    if (cuts_a_block || tensor.dtype->BytesFor(tensor.shape) != tensor.data->size()) {
      throw Error(kMalformed, tensor.data->name(),
                  fmt::format("it has {} bytes, which is not the size of {} {}", tensor.data->size(), type,
                              ShapeText(tensor.shape)),
                  "write it with no header, or correct its dtype and shape in index.json");
    }
    model_.tensors.push_back(std::move(tensor));
  }

  // Adds a metadata entry that index.json lists, unless the user has deleted the entry's file.
  void AddListedEntry(simdjson::dom::element description) {
    const std::string path = MetadataText(Field(description, "path"));
    listed_.insert(path);
    if (!folder_.Find(path)) return;
    MetadataEntry entry{NameIn(description), ReadText(path), Text(description, "describes_file") == "true",
                        Text(description, "type")};
    const std::string file = folder_.Describe(path);
    // The hash shows whether the user edited the value. If the index has no hash, the file's bytes are used unchanged.
    if (const std::string hash = Text(description, "sha256");
        !hash.empty() && hash != Hex(Sha256::Of(AsBytes(entry.value)))) {
      entry.value = EditedValue(entry.value, file, Text(description, "ends_with_newline") == "true");
    }
    if (!entry.type.empty()) {
      MetadataEntry exact = entry;
      exact.exact = FromHex(Text(description, "exact_hex")).value_or("");
      exact = gguf::RoundTrip(exact, file, kMalformed);
      entry = exact.exact.empty() || exact.value == entry.value ? exact : gguf::RoundTrip(entry, file, kMalformed);
    }
    model_.metadata.push_back(std::move(entry));
  }

  const Folder& folder_;
  Model model_;
  const JsonInput index_;
  std::set<std::string> listed_;
  uint64_t text_bytes_ = 0;
};

std::vector<std::string> FindTreeIndex(std::span<const std::string> names) {
  if (std::ranges::count(names, kTreeIndex) == 0 || std::ranges::count(names, "index.tsv") == 0) return {};
  return {kTreeIndex, "index.tsv"};
}

}  // namespace

constexpr CheckpointFormat kExtractedTree = {
    .find = FindTreeIndex,
    .read = [](const Checkpoint& tree, Runtime&) { return TreeReader(tree).Read(); },
    .subfolders = {"tensors", "metadata"},
    .outranks_files = true};

}  // namespace tensormount
