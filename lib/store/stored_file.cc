#include "store/stored_file.h"

#include "base/wording.h"

namespace tensormount::store {
namespace {

constexpr uint64_t kMemoryForManifests = 96 * kMiB;

uint64_t MemoryOf(const pack::Pack& pack) {
  uint64_t bytes = 0;
  for (const pack::Manifest* manifest : pack.AllManifests()) bytes += manifest->header().manifest_size + 32 * kKiB;
  return bytes;
}

}  // namespace

class StoredFiles::StoredFile final : public Source {
 public:
  StoredFile(std::shared_ptr<StoredFiles> files, const Digest& sha256, uint64_t size)
      : Source(size), files_(std::move(files)), sha256_(sha256) {}
  ~StoredFile() override { files_->Close(*this); }

  std::string name() const override { return files_->store().PackPath(sha256_); }
  Key identity() const override {
    Key key{};
    WithContent([&](const Source& content) { key = content.identity(); });
    return key;
  }
  Integrity integrity() const override { return pack::IntegrityOf(pack::CheckLevelIn(files_->runtime())); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override {
    WithContent([&](const Source& content) { content.VisitBlocks(extent, visit); });
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    WithContent([&, before = out.size()](const Source& content) {
      out.resize(before);
      content.Read(extent, out, options);
    });
  }

  // Calls `use` on the file's content, and retries if the store has changed. Another process may recompress or delete
  // this file's pack or one of its delta bases. The pack then seems missing or damaged, if we were still opening it or
  // have to reopen one of its files. So this rethrows an error only if packs/ is unchanged since the pack was opened,
  // or after kMaxAttempts tries.
  void WithContent(const std::function<void(const Source&)>& use) const {
    constexpr int kMaxAttempts = 8;
    for (int attempt = 1;; ++attempt) {
      const int64_t opened_at = opened_at_;
      try {
        return use(*Content());
      } catch (const Error& failure) {
        failure.RethrowUnless({kAbsentOrDamaged, kTemporary});
        if (attempt == kMaxAttempts || opened_at == LastChange()) throw;
        files_->Close(*this);
      }
    }
  }

  int64_t LastChange() const {
    const std::optional<struct stat> status = LinkStatus(files_->store().packs());
    return status ? status->st_ctim.tv_sec * 1'000'000'000 + status->st_ctim.tv_nsec : 0;
  }

  SourcePtr Content() const {
    const Lock lock(opening_);
    if (SourcePtr content = files_->Find(*this)) return content;
    opened_at_ = LastChange();
    const pack::Pack pack = files_->store().Open(sha256_, files_->runtime());
    SourcePtr content = pack.OpenFirstFile();
    if (content->size() != size()) {
      throw Error(kCorrupt, name(), "its size differs from the size in its record", {"run ", Term::kStoreCheckCommand});
    }
    files_->Insert({this, content, MemoryOf(pack)});
    return content;
  }

  const std::shared_ptr<StoredFiles> files_;
  const Digest sha256_;
  mutable Mutex opening_;
  mutable std::atomic<int64_t> opened_at_ = -1;
};

SourcePtr StoredFiles::Get(const Digest& sha256, uint64_t size) {
  return std::make_shared<StoredFile>(shared_from_this(), sha256, size);
}

SourcePtr StoredFiles::Find(const StoredFile& owner) {
  const Lock lock(mutex_);
  const auto place = places_.find(&owner);
  if (place == places_.end()) return nullptr;
  open_.splice(open_.begin(), open_, place->second);
  return open_.front().content;
}

void StoredFiles::Insert(OpenContent content) {
  const Lock lock(mutex_);
  memory_ += content.memory;
  while (memory_ > kMemoryForManifests && !open_.empty()) Erase(open_.back().owner);
  open_.push_front(std::move(content));
  places_[open_.front().owner] = open_.begin();
}

void StoredFiles::Close(const StoredFile& owner) {
  const Lock lock(mutex_);
  Erase(&owner);
}

void StoredFiles::Erase(const StoredFile* owner) {
  const auto place = places_.extract(owner);
  if (!place) return;
  memory_ -= place.mapped()->memory;
  open_.erase(place.mapped());
}

void WriteAndCompare(const Source& content, const Digest& sha256, const File& file, Job& job) {
  Sha256 hash;
  job.Stream(content, [&](ByteSpan bytes) {
    hash.Add(bytes);
    file.Write(bytes);
  });
  if (hash.Finish() == sha256) return;
  throw Error(kCorrupt, content.name(), "it does not have its recorded SHA-256",
              "restore it from another copy of the store");
}

}  // namespace tensormount::store
