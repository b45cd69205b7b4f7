#pragma once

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

// Outermost first; empty for a scalar.
using Shape = std::vector<uint64_t>;

// "4096x11008", or "scalar".
std::string ShapeText(const Shape& shape);

// How the elements lie in a tensor's bytes. Only quantised types, which are served as stored, differ from C order.
enum class Order : uint8_t { kRowMajor, kTransposed, kCpuSpecific };
std::string_view NameOf(Order order);

struct Tensor {
  std::string name;  // Any bytes, and not necessarily unique.
  const DType* dtype = nullptr;
  Shape shape;
  SourcePtr data;  // Little-endian elements and nothing else.
  Order order = Order::kRowMajor;
  std::optional<float> multiplier;  // A value is the stored integer divided by this.
  bool is_codes = false;            // Its elements are not the weights: other tensors hold scales that apply to them.

  uint64_t element_count() const { return Product(shape).value_or(0); }
};

struct MetadataEntry {
  std::string key;
  std::string value;            // Text as it is; anything structured as JSON.
  bool describes_file = false;  // About how the model is stored, so it means nothing once that changes.
  std::string type;             // If it is from a GGUF: "u32", "string", "[f32]".
  std::string exact;            // As a GGUF has it, for the rare value that the type and the text do not determine.
};

// A check that reading the tensors does not make, such as the hash of a whole shard. Only `verify` runs it.
struct Check {
  std::string what;
  uint64_t bytes = 0;
  std::function<void(const ReadOptions&)> run;  // Throws kCorrupt.
  bool is_of_redundancy = false;                // What it guards can be made again from the rest.
};

// A file that the model was read from.
struct ModelFile {
  std::string name;  // As messages call it.
  uint64_t size = 0;
  SourcePtr stored;

  // Empty unless it is a local file.
  Path disk_path() const { return stored->disk_path(); }
  static ModelFile Of(const SourcePtr& file) { return {file->name(), file->size(), file}; }
};

// The files beside a model that say how to run it, such as config.json and its tokenizer.
struct Configuration {
  // Null if there is no such file.
  SourcePtr Open(const std::string& name) const;

  FolderPtr folder;                          // Null if it is not known where they would be.
  std::map<std::string, SourcePtr> changed;  // These stand in for the folder's. A null one hides its file.
  FolderPtr tokenizer_folder;                // If the tokenizer in `changed` is another folder's.
};

// By exact name: a model's folder may be anybody's Downloads.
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

// A plain description, which knows nothing of the format or the place that it came from.
struct Model {
  std::string format;
  std::vector<Tensor> tensors;  // In file order.
  std::vector<MetadataEntry> metadata;
  std::vector<Skipped> skipped;
  std::vector<Check> checks;
  std::vector<ModelFile> files;  // The one that was opened comes first.
  FolderPtr other_members;       // Of its archive, if it is one.
  Configuration configuration;
  SourcePtr verbatim;               // All of it as one file of its format, until anything is changed.
  std::vector<ModelFile> inputs;    // What passes have read besides.
  bool is_selection = false;        // A pass has left tensors out.
  bool has_metadata_table = false;  // Its safetensors header has one, which may be empty.

  uint64_t tensor_bytes() const;
  // Where the last tensor ends in the one source that they all lie in.
  uint64_t reach() const;
};

}  // namespace tensormount
