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

// The start of a file, used to identify its format. The file's size may be unknown, and its end may be missing.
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

// One file of a model, and where its siblings are.
struct Input {
  // Throws unless the file is in a supported format.
  Input(FolderPtr siblings, std::string file_name, SourcePtr stored_file, Runtime& shared_runtime);

  // Finds the neighbouring file `sibling`, possibly with .gz or .zst appended. These throw if it is missing.
  std::string SiblingName(const std::string& sibling) const;
  Input Sibling(const std::string& sibling) const;
  // Opens a sibling that holds raw data, and adds it to the files of `model`. It is decompressed only if .gz or .zst
  // was appended to its name, since raw weights can start like gzip by chance.
  SourcePtr RawSibling(const std::string& sibling, Model& model) const;
  // The file name without its folder or extensions. It names a tensor that has no name of its own.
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
  kSideFile,  // Such as a trainer's settings, or a lone array.
  kData,      // A general container format, which often holds things other than models.
  kModel,
};

// A common file name for a format.
struct UsualName {
  const char* glob;
  Rank rank = Rank::kModel;
  bool is_only_for_models = true;  // Only models use this name, so an unrecognised file with it is a damaged model.
};

struct Format {
  bool (*recognise)(const Probe&);
  // Reads no tensor data. The result's `files` lists only the siblings that were used, not the input itself.
  Model (*read)(const Input&);
  // For sharded formats: the names of the files that belong with this one. They need not all exist.
  std::vector<std::string> (*members)(const Input&) = nullptr;
  bool is_index = false;  // The file only lists shards. It holds no tensors, and the shards do not refer back to it.
  // For formats whose header precedes all data: describes one file from its header alone. The declared size tells a
  // highly compressible model from a decompression bomb.
  Model (*read_header)(const Input&) = nullptr;
  // An optional cheap test of whether a recognised file is likely to hold a model.
  bool (*is_likely_model)(const Probe&) = nullptr;
  // Replaces `read` for an archive that is opened as a folder of files.
  FolderPtr (*as_folder)(const Input&) = nullptr;
  Rank rank = Rank::kModel;  // The default rank. The first entry of `names` that matches a file overrides it.
  std::span<const UsualName> names{};

  Rank RankOf(const std::string& file_name) const;
  // If true, a file that cannot be read as a model may be intact and simply hold something else.
  bool holds_other_data() const { return rank == Rank::kData; }
  bool MayBeModel(const Probe& probe) const { return is_likely_model == nullptr || is_likely_model(probe); }
};

// The first format in kFormats that recognises the file, or null.
const Format* Identify(const Probe& probe);
// Like Identify, but throws if no format recognises the file.
const Format& RequireFormat(const Probe& probe);

// Whether the models of some format commonly have this file name.
bool IsNamedLikeModelFile(const std::string& name);
// Whether nothing but a model is likely to have this file name.
bool IsModelOnlyName(const std::string& name);

// The name under which `folder` has the file: either `name`, or `name` plus a compression suffix.
std::optional<std::string> FindStored(const Folder& folder, const std::string& name);

}  // namespace tensormount
