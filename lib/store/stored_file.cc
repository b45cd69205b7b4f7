#include "store/stored_file.h"

namespace tensormount::store {
namespace {

constexpr uint64_t kMemoryForManifests = 96 * kMiB;

uint64_t MemoryOf(const pack::Pack& pack) {
  uint64_t bytes = 0;
  for (const auto& member : pack.family->members()) bytes += member->shards().header().manifest_size + 32 * kKiB;
  return bytes;
}

}  // namespace

class StoredFiles::StoredFile final : public Source {
 public:
  StoredFile(std::shared_ptr<StoredFiles> files, const Digest& sha256, uint64_t size)
      : Source(size), files_(std::move(files)), sha256_(sha256) {}
  ~StoredFile() override { files_->Drop(*this); }

  std::string name() const override { return files_->store().PackPath(sha256_); }
  Key identity() const override { return Content()->identity(); }
  Integrity integrity() const override { return files_->runtime().verify ? Integrity::kSha256 : Integrity::kNone; }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { Content()->VisitBlocks(extent, visit); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    const size_t before = out.size();
    try {
      Content()->Read(extent, out, options);
    } catch (const Error& failure) {
      failure.RethrowUnless({kTemporary});  // As when a pack that had lost its descriptor has been replaced.
      out.resize(before);
      files_->Drop(*this);
      Content()->Read(extent, out, options);
    }
  }

  SourcePtr Content() const {
    const Lock lock(opening_);
    if (SourcePtr content = files_->Find(*this)) return content;
    const pack::Pack pack = OpenPack();
    SourcePtr content = pack.files->Open(pack.family->root().manifest().files.front().path);
    if (content->size() != size()) {
      throw CheckError(name(), "its record gives another size", {"run ", Term::kStoreCheckCommand});
    }
    files_->Hold({this, content, MemoryOf(pack)});
    return content;
  }

  // A base may be pruned between two steps of opening it. What rested on that has been replaced by then.
  pack::Pack OpenPack() const try {
    return files_->store().Open(sha256_, files_->runtime());
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsent});
    return files_->store().Open(sha256_, files_->runtime());
  }

  const std::shared_ptr<StoredFiles> files_;
  const Digest sha256_;
  mutable Mutex opening_;
};

SourcePtr StoredFiles::Get(const Digest& sha256, uint64_t size) {
  return std::make_shared<StoredFile>(shared_from_this(), sha256, size);
}

SourcePtr StoredFiles::Find(const StoredFile& owner) {
  const Lock lock(mutex_);
  const auto place = places_.find(&owner);
  if (place == places_.end()) return nullptr;
  held_.splice(held_.begin(), held_, place->second);
  return held_.front().content;
}

void StoredFiles::Hold(Held held) {
  const Lock lock(mutex_);
  for (memory_ += held.memory; memory_ > kMemoryForManifests && !held_.empty();) Erase(held_.back().owner);
  held_.push_front(std::move(held));
  places_[held_.front().owner] = held_.begin();
}

void StoredFiles::Drop(const StoredFile& owner) {
  const Lock lock(mutex_);
  Erase(&owner);
}

void StoredFiles::Erase(const StoredFile* owner) {
  const auto place = places_.extract(owner);
  if (!place) return;
  memory_ -= place.mapped()->memory;
  held_.erase(place.mapped());
}

}  // namespace tensormount::store
