#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/limits.h"
#include "model/model.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// What there is to tell a file's format by. Its size may be unknown, and its end missing.
struct Probe {
  explicit Probe(SourcePtr stored_file);
  // More than `head`, for the rare format that needs it.
  Bytes Longer(size_t size) const;

  SourcePtr stored;
  Bytes start;
  std::string_view head;  // The first few KiB, from inside any gzip or zstd.

  bool HasAt(size_t offset, std::string_view magic) const {
    return head.size() > offset && head.substr(offset).starts_with(magic);
  }
  bool Mentions(std::string_view text) const { return head.find(text) != std::string_view::npos; }
};

struct Format;

// One file of a model, and where its siblings are.
struct Input {
  // Throws unless it is in a format that can be read.
  Input(FolderPtr siblings, std::string file_name, SourcePtr stored_file, Runtime& shared_runtime);

  // The file that this one calls `sibling`, or that with .gz or .zst added. These throw if it is missing.
  std::string SiblingName(const std::string& sibling) const;
  Input Sibling(const std::string& sibling) const;
  // One of raw data, which is unwrapped only if it has been renamed so, since weights can start like gzip. It is added
  // to the files of `model`.
  SourcePtr RawSibling(const std::string& sibling, Model& model) const;
  // The name without its folder or extensions, for a tensor that has no other.
  std::string Stem() const;
  ModelFile AsModelFile() const { return ModelFile::Of(stored); }

  FolderPtr folder;
  std::string name;
  SourcePtr stored;
  const Format& format;
  SourcePtr file;  // `stored`, unwrapped.
  Runtime& runtime;
};

// How surely a file is the model that its folder stands for.
enum class Rank : uint8_t {
  kSideFile,  // Such as a trainer's settings, or a lone array.
  kData,      // A container that holds many other things than models.
  kModel,
};

// A name that files of a format go by.
struct UsualName {
  const char* glob;
  Rank rank = Rank::kModel;
  bool is_its_alone = true;  // So a file of this name that is not recognised is a damaged model.
};

struct Format {
  bool (*recognise)(const Probe&);
  // Reads no tensor data. Lists in `files` only the siblings it used.
  Model (*read)(const Input&);
  // For formats with sets: the names of the files that belong with this one. They need not all exist.
  std::vector<std::string> (*members)(const Input&) = nullptr;
  bool is_index = false;  // Holds no tensors itself, and its members do not lead back to it.
  // If the header lies before all the data: reads one file from that alone, whatever follows. It tells a compressed
  // model of zeros from a bomb.
  Model (*read_header)(const Input&) = nullptr;
  // For a format that is cheap to rule out as a model: whether this file looks like one.
  bool (*is_likely_model)(const Probe&) = nullptr;
  // For an archive that is no model itself, in place of `read`.
  FolderPtr (*as_folder)(const Input&) = nullptr;
  Rank rank = Rank::kModel;  // Unless the file has one of `names`, of which the first to match counts.
  std::span<const UsualName> names{};

  Rank RankOf(const std::string& file_name) const;
  // Then a file that cannot be read as a model may well be sound, and something else.
  bool holds_other_data() const { return rank == Rank::kData; }
  bool MayBeModel(const Probe& probe) const { return is_likely_model == nullptr || is_likely_model(probe); }
};

// The first format of the table that recognises the file, or null.
const Format* Identify(const Probe& probe);
// The same, but throws unless it is one that can be read.
const Format& RequireFormat(const Probe& probe);

// Whether some format's models have such a name, and whether nothing but a model of one format has.
bool IsNamedLikeModelFile(const std::string& name);
bool IsNameOfModelsAlone(const std::string& name);

// Reads `input`, and the rest of its set if it or its name says what that is.
Model ReadModel(const Input& input);
// The same, without going by its name.
Model ReadShard(const Input& input);

// All of the set that a name like x-00001-of-00003.ext implies, or nothing if any is missing.
std::vector<std::string> NumberedSet(const Folder& folder, const std::string& name);
// The file that an index calls `name`.
Model ReadListedShard(const Input& index, const std::string& name);
// So that `verify` tests all that an archive holds, where no files/ shows that.
Check CheckOfMembers(const FolderPtr& members);

// Joins to `first` the models that read(0) to read(count - 1) return. They are read at once, which matters far from
// the disk.
Model ReadShards(const Input& leader, Model first, size_t count, const std::function<Model(size_t)>& read);
// For a set whose files all have the format of `one`, which is among `names`.
Model ReadSiblings(const Input& one, const std::vector<std::string>& names,
                   const std::function<Model(const Input&, size_t)>& read);

// The name under which `folder` has `name`: itself, or with a wrapper's suffix.
std::optional<std::string> FindStored(const Folder& folder, const std::string& name);

}  // namespace tensormount
