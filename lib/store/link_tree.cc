#include "store/link_tree.h"

#include "store/stored_file.h"

namespace tensormount::store {
namespace {

// The directory STORE/mnt/SHA256/, which lists one stored file under each name that the file has had. An entry is never
// removed, because a process may still have it open. It keeps its index and its last known attributes.
class NamesOfFile final : public Directory {
 public:
  NamesOfFile(std::shared_ptr<StoredFiles> files, const Digest& sha256) : files_(std::move(files)), sha256_(sha256) {}

  size_t size() const override {
    const Lock lock(mutex_);
    return names_.size();
  }
  std::string NameAt(size_t index) const override {
    const Lock lock(mutex_);
    return names_.at(index).name;
  }
  Node At(size_t index) const override {
    const Lock lock(mutex_);
    const Attributes& attributes = names_.at(index).attributes;
    return {.data = files_->Get(sha256_, size_), .attributes = attributes, .modified = attributes.modified};
  }
  std::optional<size_t> Find(std::string_view name) const override {
    const std::optional<LinkRecord> record = ReadRecord();
    return record ? AddEntry(*record, std::string(name)) : std::nullopt;
  }

  // Reloads the file's names from its `LinkRecord`. Returns false if the store does not have the file.
  bool Refresh() const {
    const std::optional<LinkRecord> record = ReadRecord();
    if (!record) return false;
    std::set<std::string> names;
    for (const Origin& origin : record->origins) {
      if (names.insert(origin.name).second) AddEntry(*record, origin.name);
    }
    return true;
  }

 private:
  struct Name {
    std::string name;
    Attributes attributes;
  };

  std::optional<LinkRecord> ReadRecord() const {
    const Store& store = files_->store();
    return store.HasPack(sha256_) ? store.ReadRecord(sha256_, files_->runtime()) : std::nullopt;
  }

  // Adds or updates the entry `name`, and returns its index. Returns nullopt if `record` has no such name.
  std::optional<size_t> AddEntry(const LinkRecord& record, const std::string& name) const {
    const std::optional<Origin> origin = record.OriginOfAny(name);
    if (!origin) return std::nullopt;
    const Lock lock(mutex_);
    size_ = record.size;
    const size_t index = std::ranges::find(names_, name, &Name::name) - names_.begin();
    if (index == names_.size()) names_.push_back({name});
    names_[index].attributes = origin->attributes();
    return index;
  }

  const std::shared_ptr<StoredFiles> files_;
  const Digest sha256_;
  mutable Mutex mutex_;
  mutable uint64_t size_ GUARDED_BY(mutex_) = 0;
  mutable std::vector<Name> names_ GUARDED_BY(mutex_);
};

class FilesByHash final : public Directory {
 public:
  explicit FilesByHash(std::shared_ptr<StoredFiles> files) : files_(std::move(files)) {}

  size_t size() const override { return 0; }
  std::string NameAt(size_t index) const override {
    const Lock lock(mutex_);
    return Hex(known_.at(index).first);
  }
  Node At(size_t index) const override {
    const Lock lock(mutex_);
    return {.directory = known_.at(index).second};
  }
  std::optional<size_t> Find(std::string_view name) const override {
    const std::optional<Digest> sha256 = ParseDigest(name);
    if (!sha256 || !files_->store().HasPack(*sha256)) return std::nullopt;
    const auto [index, names] = PlaceOf(*sha256);
    return names->Refresh() ? std::optional(index) : std::nullopt;
  }

 private:
  using NamesPtr = std::shared_ptr<const NamesOfFile>;

  std::pair<size_t, NamesPtr> PlaceOf(const Digest& sha256) const {
    const Lock lock(mutex_);
    const auto [place, is_new] = places_.try_emplace(sha256, known_.size());
    if (is_new) known_.emplace_back(sha256, std::make_shared<NamesOfFile>(files_, sha256));
    return {place->second, known_[place->second].second};
  }

  const std::shared_ptr<StoredFiles> files_;
  mutable Mutex mutex_;
  mutable std::vector<std::pair<Digest, NamesPtr>> known_ GUARDED_BY(mutex_);
  mutable std::unordered_map<Digest, size_t, KeyHash> places_ GUARDED_BY(mutex_);
};

}  // namespace

DirectoryPtr MakeLinkTree(const Store& store, Runtime& runtime) {
  return std::make_shared<FilesByHash>(std::make_shared<StoredFiles>(store, runtime));
}

}  // namespace tensormount::store
