#pragma once

// The description of a model that every format reader produces: its tensors, metadata and files.

#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/completeness.h"
#include "model/dtype.h"
#include "source/folder.h"
#include "source/source.h"

namespace tensormount {

// The dimensions, outermost first. Empty for a scalar.
using Shape = std::vector<uint64_t>;

// "4096x11008", or "scalar".
std::string ShapeText(const Shape& shape);
// The shape without its dimensions of size 1.
Shape Squeezed(Shape shape);

// The order of the elements in a tensor's bytes. Only quantised types, which are served as stored, differ from C order.
enum class ElementOrder : uint8_t { kRowMajor, kTransposed, kCpuSpecific };
std::string_view NameOf(ElementOrder order);

struct Tensor {
  std::string name;  // Any bytes, and not necessarily unique.
  const DType* dtype = nullptr;
  Shape shape;
  SourcePtr data;  // Little-endian elements and nothing else.
  ElementOrder order = ElementOrder::kRowMajor;
  std::optional<float> multiplier;  // If set, each value is the stored integer divided by this number.
  bool is_quantised_data = false;   // True if the elements are quantised values whose scales are in other tensors.

  uint64_t element_count() const { return Product(shape).value_or(0); }
};

struct MetadataEntry {
  std::string key;
  std::string value;  // Strings are stored unchanged, and structured values as JSON.
  // True if the entry describes how the model is stored, so it is meaningless after a conversion.
  bool describes_file = false;
  std::string type;   // The GGUF type, such as "u32", "string" or "[f32]". Empty for other formats.
  std::string exact;  // The raw GGUF bytes, for the rare value that `type` and `value` cannot reproduce.
};

// A check that reading the tensors does not make, such as the hash of a whole shard. Only `verify` runs it.
struct Check {
  std::string what;
  uint64_t bytes = 0;
  std::function<void(const ReadOptions&)> run;  // Throws kCorrupt.
  bool is_of_redundancy = false;  // True if the checked data is redundant, and can be rebuilt from the rest.
};

// A file that the model was read from.
struct ModelFile {
  std::string name;  // The name used in messages.
  uint64_t size = 0;
  SourcePtr stored;

  // Empty unless it is a local file.
  Path disk_path() const { return stored->disk_path(); }
  static ModelFile Of(const SourcePtr& file) { return {file->name(), file->size(), file}; }
};

// The files beside a model that say how to run it, such as config.json and its tokenizer.
struct Configuration {
  // Returns null if there is no such file.
  SourcePtr Open(const std::string& name) const;

  FolderPtr folder;                          // Null if the location of the files is unknown.
  std::map<std::string, SourcePtr> changed;  // These override the files in `folder`. A null source hides the file.
  FolderPtr tokenizer_folder;                // Set if the tokenizer files in `changed` come from another folder.
};

// These files are matched by exact name, because a model may sit among unrelated files, as in a Downloads folder.
inline constexpr std::array kSettingsFiles = {"config.json", "generation_config.json", "adapter_config.json",
                                              "preprocessor_config.json", "processor_config.json"};
inline constexpr std::array kTokenizerFiles = {"tokenizer.json",      "tokenizer_config.json",
                                               "tokenizer.model",     "special_tokens_map.json",
                                               "added_tokens.json",   "vocab.json",
                                               "vocab.txt",           "merges.txt",
                                               "spiece.model",        "sentencepiece.bpe.model",
                                               "spm.model",           "source.spm",
                                               "target.spm",          "normalizer.json",
                                               "chat_template.jinja", "chat_template.json"};
// kSettingsFiles followed by kTokenizerFiles.
inline constexpr auto kConfigurationFiles = [] {
  std::array<const char*, kSettingsFiles.size() + kTokenizerFiles.size()> names{};
  std::ranges::copy(kSettingsFiles, names.begin());
  std::ranges::copy(kTokenizerFiles, names.begin() + kSettingsFiles.size());
  return names;
}();

// A plain description, which knows nothing of the format or the place that it came from.
struct Model {
  std::string format;
  std::vector<Tensor> tensors;  // In file order.
  std::vector<MetadataEntry> metadata;
  std::vector<Skipped> skipped;
  std::vector<Check> checks;
  std::vector<ModelFile> files;  // The file that was opened comes first.
  FolderPtr other_members;       // If the model is an archive: the members that are not served as tensors.
  Configuration configuration;
  SourcePtr verbatim;               // The whole model as one file in its own format. Null once a pass changes anything.
  std::vector<ModelFile> inputs;    // Other files that passes have read, such as an adapter.
  bool is_selection = false;        // True if a pass has dropped tensors.
  bool has_metadata_table = false;  // True if the safetensors header has a __metadata__ table, even an empty one.

  uint64_t tensor_bytes() const;
  // The offset at which the last tensor's data ends. All tensors must be backed by the same source.
  uint64_t end_offset() const;
};

}  // namespace tensormount
