#include "c/model.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "base/wording.h"
#include "c/library_runtime.h"
#include "model/selection.h"
#include "model/values.h"
#include "open/open.h"
#include "remote/url.h"
#include "tree/files.h"
#include "tree/open_tree.h"
#include "tree/tree.h"

using namespace tensormount;

namespace {

tensormount_text TextOf(const std::string& text) { return {text.c_str(), text.size()}; }

Key VersionOf(const FolderEntry& entry) { return entry.sha256.value_or(entry.SizeAndTime()); }

Error Changed(const std::string& file) {
  return {kTemporary, file, "the file has changed since the model was opened", "open it again"};
}

void RequireIndex(size_t index, size_t count, std::string_view noun) {
  if (index < count) return;
  throw Error(kUsage, fmt::format("{} {}", noun, index), "the model has " + Counted(count, noun), "check the index");
}

}  // namespace

tensormount_model::tensormount_model(const std::string& source, const Settings& settings, bool needs_model,
                                     const std::stop_token& stop)
    : process_(getpid()),
      runtime_(Runtime::Start(
          LibraryRuntime(settings, closing_.get_token(), [this](std::string_view line) { KeepWarning(line); }))),
      name_(remote::Redacted(source)),
      views_(settings.views),
      has_passes_(!settings.open.passes.empty()) {
  if (settings.collection && needs_model) {
    throw Error(kUsage, "collection", "it is for mounts and trees", {"choose one model with ", Term::kModelOption});
  }
  {
    const std::stop_callback on_stop(stop, [&] { closing_.request_stop(); });
    place_ = LocateWhole(source, settings.open, *runtime_);
    if (needs_model) {
      opened_ = OpenModel(place_, settings.open, *runtime_);
      opened_->model(Need::kWhateverIsThere);  // Throws if the model failed to open.
    } else {
      const OpenedTree tree = OpenTree(place_, settings.open, settings.collection, views_, *runtime_);
      root_ = tree.root;
      opened_ = tree.opened;
    }
  }
  if (closing_.stop_requested()) throw Cancelled();
  Describe(settings.is_remote);
}

void tensormount_model::KeepWarning(std::string_view line) {
  const Lock lock(mutex_);
  warnings_.emplace_back(line);
}

void tensormount_model::Describe(bool is_remote) {
  for (const Tensor& tensor : model().tensors) {
    // NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): both names are whole literals.
    tensors_.push_back({TextOf(tensor.name), tensor.dtype->name.data(), tensor.shape.size(), tensor.shape.data(),
                        tensor.data->size(), NameOf(tensor.order).data()});
    // NOLINTEND(bugprone-suspicious-stringview-data-usage)
  }
  for (const MetadataEntry& entry : model().metadata) metadata_.push_back({TextOf(entry.key), TextOf(entry.value)});
  for (const Skipped& one : model().skipped) {
    skipped_.push_back(
        {TextOf(one.name), TextOf(one.reason), Violates(one, Need::kEveryWeight), Violates(one, Need::kNothingLost)});
  }
  KeyBuilder version;
  for (const ModelFile& file : model().files) version.Add(file.stored->version());
  for (const ModelFile& file : model().inputs) version.Add(file.stored->version());
  // tensormount_open_tree exposes every file in a pack, so the version must cover the whole pack and not only the
  // model.
  if (place_.pack && root_) version.Add(place_.pack->pin());
  version_ = Hex(version.Finish());
  summary_ = {model().format.c_str(),
              tensors_.size(),
              metadata_.size(),
              skipped_.size(),
              version_.c_str(),
              is_remote,
              model().has_metadata_table || !metadata_.empty()};
}

bool tensormount_model::is_ours() const { return getpid() == process_; }

void tensormount_model::RequireSameProcess() const {
  if (!is_ours()) throw Error(kUsage, name_, "it was opened before a fork", "open it again");
}

size_t tensormount_model::FindTensor(std::string_view name) const {
  RequireSameProcess();
  const auto& by_name = by_name_.Get([&] {
    std::unordered_map<std::string_view, size_t> places;
    for (size_t index = 0; index < tensors_.size(); ++index) places.emplace(model().tensors[index].name, index);
    return places;
  });
  if (const auto found = by_name.find(name); found != by_name.end()) return found->second;
  throw Error(kAbsent, name_, "it has no tensor " + Quoted(name), "check the name");
}

Entries& tensormount_model::entries() const {
  RequireSameProcess();
  return *entries_.Get([&] { return std::make_unique<Entries>(root_ ? root_ : MakeTree(opened_, views_, *runtime_)); });
}

const tensormount_entry* tensormount_model::FindConfiguration() const {
  RequireSameProcess();
  // If the model failed to open, fall back to the folder that the caller named. The exception is when an option such as
  // lora= transforms the model. The folder's configuration might then be wrong, so throw the model's error instead.
  const bool has_model = opened_ && (has_passes_ || !opened_->Inspect().exception);
  const Configuration configuration =
      has_model ? opened_->model(Need::kWhateverIsThere).configuration : Configuration{EnterSnapshot(place_.folder)};
  return entries().AddDetached("configuration", ConfigurationDirectory(configuration));
}

FolderPtr tensormount_model::FolderToList() const {
  if (!opened_) throw Error(kUsage, name_, "a collection has no files of its own", "look in its tree");
  const Provenance& provenance = opened_->provenance();
  if (provenance.originals) return provenance.originals;
  if (!place_.file.empty()) return FolderOfFiles(provenance.files, *place_.folder);

  // Check that the model's files have not changed since they were opened. Otherwise we could serve a newer model's
  // configuration together with the old weights.
  FolderPtr folder = EnterSnapshot(place_.folder);
  for (const ModelFile& file : provenance.files) {
    const Path path = Path(file.name).lexically_relative(folder->Describe(""));
    if (!IsContainedPath(path.string())) continue;
    const std::optional<FolderEntry> now = folder->Find(path);
    if (!now || VersionOf(*now) != VersionOf({.size = file.stored->size(), .attributes = file.stored->attributes()})) {
      throw Changed(file.name);
    }
  }
  return folder;
}

const tensormount_model::Listing& tensormount_model::listing() const {
  RequireSameProcess();
  return listing_.Get([&] {
    Listing listing{FolderToList()};
    listing.entries = listing.folder->Walk();
    std::erase_if(listing.entries, [](const FolderEntry& entry) { return entry.is_folder || entry.is_special; });
    for (const FolderEntry& entry : listing.entries) {
      const std::string& version = listing.versions.emplace_back(Hex(VersionOf(entry)));
      listing.files.push_back({TextOf(entry.name), entry.size, version.c_str()});
    }
    listing.opened.resize(listing.entries.size());
    return listing;
  });
}

SourcePtr tensormount_model::SourceOf(const tensormount_range& range) const {
  if (range.subject == TENSORMOUNT_ENTRY) return entries().ContentOf(range.index);
  if (range.subject == TENSORMOUNT_FILE) {
    const Listing& all = listing();
    RequireIndex(range.index, all.entries.size(), "file");
    return all.opened[range.index].Get([&] {
      const FolderEntry& listed = all.entries[range.index];
      SourcePtr file = all.folder->Open(listed.name);
      // A server may report different times in a listing and for a single file, so remote times are not compared.
      const std::optional<FolderEntry> now = all.folder->is_remote() ? listed : all.folder->Find(listed.name);
      if (file->size() != listed.size || !now || VersionOf(*now) != VersionOf(listed)) throw Changed(file->name());
      return file;
    });
  }
  RequireIndex(range.index, tensors_.size(), "tensor");
  const Tensor& tensor = model().tensors[range.index];
  if (range.subject == TENSORMOUNT_TENSOR) return tensor.data;
  if (range.subject != TENSORMOUNT_TENSOR_AS_F32) throw Error(kUsage, "range", "its subject is unknown", "set it");
  if (const std::string why = WhyNotWeights(tensor); !why.empty()) {
    throw Error(kUnsupported, opened_->provenance().name(),
                fmt::format("the values of {} cannot be given, since {}", Quoted(tensor.name), why), "read its bytes");
  }
  return CastTo(dtypes::kF32, tensor, *runtime_).data;
}

void tensormount_model::Read(std::span<const tensormount_range> ranges, const std::stop_token& stop) const {
  RequireSameProcess();
  std::vector<Selection> selections;
  for (const tensormount_range& range : ranges) {
    selections.push_back({SourceOf(range),
                          {range.offset, range.size},
                          Shape(range.counts, range.counts + range.rank),
                          Strides(range.strides, range.strides + range.rank),
                          static_cast<uint8_t*>(range.buffer)});
  }
  ReadSelections(selections, runtime_->threads, {.stop = stop});
}

const char* tensormount_model::TakeWarning() {
  if (!is_ours()) return nullptr;
  const Lock lock(mutex_);
  return warnings_taken_ < warnings_.size() ? warnings_[warnings_taken_++].c_str() : nullptr;
}
