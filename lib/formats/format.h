#pragma once

// The interface that each file format implements, and the functions that identify a file's format.

#include <string>
#include <string_view>
#include <vector>

#include "model/limits.h"
#include "model/model.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// The start of a file, used to identify its format. Identification must work even if the file is truncated or its size
// is unknown.
struct Probe {
  explicit Probe(SourcePtr stored_file);
  // Reads the first `size` bytes, for the rare format that needs more than `head`.
  Bytes Longer(size_t size) const;

  SourcePtr stored;
  Bytes start;
  std::string_view head;  // The first few KiB, after undoing any gzip or zstd.

  bool HasAt(size_t offset, std::string_view magic) const {
    return head.size() > offset && head.substr(offset).starts_with(magic);
  }
  bool Mentions(std::string_view text) const { return head.find(text) != std::string_view::npos; }
};

struct Format;

// One file of a model, together with its folder, where the model's other files (its siblings) are.
struct Input {
  // Throws unless the file is in a supported format.
  Input(FolderPtr siblings, std::string file_name, SourcePtr stored_file, Runtime& shared_runtime);

  // These find the file `sibling` in the same folder, possibly with .gz or .zst appended. They throw if it is missing.
  std::string SiblingName(const std::string& sibling) const;
  Input Sibling(const std::string& sibling) const;
  // Opens the file `sibling`, which holds raw data, and adds it to the files of `model`. The file is decompressed only
  // if it was found with .gz or .zst appended to its name, since raw weights can start like gzip by chance.
  SourcePtr RawSibling(const std::string& sibling, Model& model) const;
  // The file name without its folder or extensions. Readers use it as the name of a tensor that has no name of its own.
  std::string Stem() const;
  ModelFile AsModelFile() const { return ModelFile::Of(stored); }

  FolderPtr folder;
  std::string name;
  SourcePtr stored;
  const Format& format;
  SourcePtr file;  // `stored`, after undoing any gzip or zstd.
  Runtime& runtime;
};

// How likely a file is to be the main model of its folder.
enum class Rank : uint8_t {
  kSideFile,  // A file that usually accompanies a model, such as a trainer's settings or a lone array.
  kData,      // A general container format, which often holds things other than models.
  kModel,
};

// A common file name for a format.
struct UsualName {
  const char* glob;
  Rank rank = Rank::kModel;
  // True if only model files have names that match `glob`. A matching file then counts as a damaged model if no format
  // recognises its content.
  bool is_only_for_models = true;
};

struct Format {
  bool (*recognise)(const Probe&);
  // Lists the model's tensors and metadata, without reading any tensor data. The result's `files` lists only the other
  // files that were used, not the input file itself.
  Model (*read)(const Input&);
  // For sharded formats, returns the names of the files that belong to the same model. They need not all exist.
  std::vector<std::string> (*members)(const Input&) = nullptr;
  // True if a file of this format only lists shards. It holds no tensors, and the shards do not refer back to it.
  bool is_index = false;
  // Describes one file from its header alone. Only formats whose header precedes all the data set this function.
  // It gives the expected size of a gzip or zstd file before decompression. That size tells a highly compressible model
  // from a decompression bomb.
  Model (*read_header)(const Input&) = nullptr;
  // An optional cheap test of whether a recognised file is likely to hold a model.
  bool (*is_likely_model)(const Probe&) = nullptr;
  // Opens an archive, such as a tar, as a folder of files. A format that sets this has no `read`.
  FolderPtr (*as_folder)(const Input&) = nullptr;
  // How likely a file of this format is to be its folder's main model. The first entry of `names` that matches the
  // file's name overrides this.
  Rank rank = Rank::kModel;
  std::span<const UsualName> names{};

  Rank RankOf(const std::string& file_name) const;
  // Whether this format is also used for things other than models. If so, a file that cannot be read as a model is not
  // necessarily damaged.
  bool holds_other_data() const { return rank == Rank::kData; }
  bool MayBeModel(const Probe& probe) const { return is_likely_model == nullptr || is_likely_model(probe); }
};

// The first format in kFormats that recognises the file, or null.
const Format* Identify(const Probe& probe);
// Like Identify, but throws if no format recognises the file.
const Format& RequireFormat(const Probe& probe);

// Whether `name` is a common name for a model file, in any supported format.
bool IsNamedLikeModelFile(const std::string& name);
// Whether nothing but a model is likely to have this file name.
bool IsModelOnlyName(const std::string& name);

// Looks in `folder` for `name`, or else for `name` with a compression suffix such as .gz. Returns the name found.
std::optional<std::string> FindStored(const Folder& folder, const std::string& name);

}  // namespace tensormount
