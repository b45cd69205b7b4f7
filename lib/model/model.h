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

// Formats a shape as, for example, "4096x11008" or "scalar".
std::string ShapeText(const Shape& shape);
// The shape without its dimensions of size 1.
Shape Squeezed(Shape shape);

// The order of the elements in a tensor's bytes. Nearly all tensors are in C order (kRowMajor). Some quantised types
// are served exactly as the file stores them, which may be in another order.
enum class ElementOrder : uint8_t { kRowMajor, kTransposed, kCpuSpecific };
std::string_view NameOf(ElementOrder order);

struct Tensor {
  std::string name;  // May contain any bytes, and need not be unique.
  const DType* dtype = nullptr;
  Shape shape;
  SourcePtr data;  // The elements, little-endian, with no header or padding.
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
  std::string exact;  // The raw GGUF bytes, kept in the rare case that they cannot be rebuilt from `type` and `value`.
};

// An extra integrity check, such as the hash of a whole shard. Reading the tensors does not run such checks. Only the
// `verify` command does.
struct Check {
  std::string what;
  uint64_t bytes = 0;
  std::function<void(const ReadOptions&)> run;  // Throws kCorrupt if the check fails.
  bool is_of_redundancy = false;  // True if the checked data is redundant, and can be rebuilt from the rest.
};

// A file that the model was read from.
struct ModelFile {
  std::string name;  // The name used in messages.
  uint64_t size = 0;
  SourcePtr stored;

  // The file's absolute path, or empty if it is not a local file.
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

// The configuration and tokenizer files that belong to a model. They are matched by exact name, because a model may sit
// among unrelated files, as in a Downloads folder.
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

// A model's tensors, metadata and files, described in the same way for every format and location.
struct Model {
  std::string format;
  std::vector<Tensor> tensors;  // In file order.
  std::vector<MetadataEntry> metadata;
  std::vector<Skipped> skipped;
  std::vector<Check> checks;
  std::vector<ModelFile> files;  // The model's files. The first is the one that was opened to find the rest.
  FolderPtr other_members;       // If the model is an archive, the files in it that are not served as tensors.
  Configuration configuration;
  // The whole model as one file, in its original format. It is set to null when an option such as `lora` or
  // `dequantize` changes the model.
  SourcePtr verbatim;
  std::vector<ModelFile> inputs;    // Other files that were read to change the model, such as a LoRA adapter.
  bool is_selection = false;        // True if the user has filtered the tensors by name, so some may be absent.
  bool has_metadata_table = false;  // True if the safetensors header has a __metadata__ table, even an empty one.

  uint64_t tensor_bytes() const;
  // The offset in the file at which the last tensor's data ends. All tensors must lie in the same file.
  uint64_t end_offset() const;
};

}  // namespace tensormount
