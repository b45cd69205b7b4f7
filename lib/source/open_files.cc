#include "source/open_files.h"

#include <fcntl.h>

#include "base/acl.h"
#include "base/attributes.h"
#include "base/error.h"
#include "source/file_identity.h"

namespace tensormount {
namespace {

std::shared_ptr<const File> OpenToRead(const Path& path, const std::string& name) {
  // O_NONBLOCK: opening a pipe must not wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw SystemError(name, "open it");
  return std::make_shared<const File>(descriptor, name);
}

}  // namespace

OpenFile::OpenFile(OpenFiles& owner, Path path, const File& file)
    : owner_(owner),
      path_(std::move(path)),
      name_(file.name()),
      watch_(owner.options().watches_for_writes ? owner.write_watch_.Add(file) : std::nullopt),
      status_(file.Status()),
      attributes_(Attributes::Of(LimitedByAcl(status_, path_))),
      is_audited_(owner.options().audit && MayChangeUnseen(file)) {
  if (!S_ISREG(status_.st_mode)) {
    throw Error(kUnsupported, name_, "it is not a regular file", "save the model to a file first");
  }
}

OpenFile::~OpenFile() { owner_.Forget(*this); }

const Key& OpenFile::identity() const {
  return identity_.Get([&] { return IdentityOf(*owner_.DescriptorOf(*this), status_, path_); });
}

void OpenFile::Read(uint64_t offset, MutableByteSpan into) const {
  ReadWithoutAudit(offset, into);
  if (!is_audited_) return;
  const PastRead read{{offset, into.size()}, FastHash(into)};
  const Lock lock(mutex_);
  past_reads_.push_back(read);
}

Bytes OpenFile::Map(Extent extent) const {
  const std::shared_ptr<const File> file = owner_.DescriptorOf(*this);
  RequireSameTimes(*file);
  return file->Map(extent);
}

std::shared_ptr<const File> OpenFile::Reopen() const try {
  std::shared_ptr<const File> file = OpenToRead(path_, name_);
  if (FileId::Of(file->Status()) != FileId::Of(status_)) FailChanged();
  return file;
} catch (const Error& failure) {
  failure.RethrowUnless(kAbsent);
  FailChanged();
}

void OpenFile::ReadWithoutAudit(uint64_t offset, MutableByteSpan into) const {
  const std::shared_ptr<const File> file = owner_.DescriptorOf(*this);
  if (file->ReadSome(offset, into) != into.size()) FailChanged();
  RequireSameTimes(*file);  // Check after reading, so that a write during the read is seen.
}

// Throws if the file has changed since it was opened. The ctime is checked as well as the mtime, because `cp -p` and
// `rsync --inplace` set the mtime back after they rewrite a file.
void OpenFile::RequireSameTimes(const File& file) const {
  struct stat now = file.Status();
  if (now.st_size != status_.st_size || now.st_mtim != status_.st_mtim) FailChanged();
  const Lock lock(mutex_);
  // Another thread may have stored a newer status in `last_seen_` before we got the lock, so refresh `now`.
  if (now.st_ctim != last_seen_.st_ctim) now = file.Status();
  if (now.st_ctim != last_seen_.st_ctim) {
    was_rewritten_ |= !IsOnlyMetadataChange(now);
    last_seen_ = now;
  }
  if (was_rewritten_) FailChanged();
}

// Without inotify, a new ctime counts as a rewrite unless a link count change, chmod, chown or rename explains it.
bool OpenFile::IsOnlyMetadataChange(const struct stat& now) const {
  if (watch_) return !owner_.write_watch_.WasWritten(*watch_);
  const auto metadata = [](const struct stat& one) {
    return std::tie(one.st_nlink, one.st_mode, one.st_uid, one.st_gid);
  };
  struct stat at_path {};
  return metadata(now) != metadata(last_seen_) || stat(path_.c_str(), &at_path) != 0 ||
         FileId::Of(at_path) != FileId::Of(now);
}

void OpenFile::RequireUnchanged(const std::stop_token& stop) const {
  std::vector<PastRead> reads;
  {
    const Lock lock(mutex_);
    reads.swap(past_reads_);
  }
  for (const auto& [extent, hash] : reads) {
    if (stop.stop_requested()) throw Cancelled();
    const Buffer again(extent.size);
    ReadWithoutAudit(extent.offset, again.span());
    if (FastHash(again.span()) != hash) FailChanged();
  }
  RequireSameTimes(*owner_.DescriptorOf(*this));
}

void OpenFile::FailChanged() const {
  throw Error(kTemporary, name_, "the file changed while it was in use", "open it again once it is complete");
}

std::shared_ptr<const OpenFile> OpenFiles::Open(const Path& path, const std::string& name) {
  const std::shared_ptr<const File> descriptor = OpenToRead(path, name);
  auto file = std::make_shared<const OpenFile>(*this, path, *descriptor);
  const Lock lock(mutex_);
  entries_.emplace(KeyOf(*file), Entry{file});
  Hold(*file, descriptor);
  return file;
}

bool OpenFiles::Contains(FileId id) const {
  const Lock lock(mutex_);
  const auto found = entries_.lower_bound({id, nullptr});
  return found != entries_.end() && found->first.first == id;
}

void OpenFiles::RequireUnchanged(const std::stop_token& stop) const {
  std::vector<std::weak_ptr<const OpenFile>> files;
  {
    const Lock lock(mutex_);
    for (const auto& [key, entry] : entries_) files.push_back(entry.file);
  }
  for (const std::weak_ptr<const OpenFile>& one : files) {
    if (const std::shared_ptr<const OpenFile> file = one.lock()) file->RequireUnchanged(stop);
  }
}

std::shared_ptr<const File> OpenFiles::DescriptorOf(const OpenFile& file) {
  {
    const Lock lock(mutex_);
    if (const auto& held = entries_.at(KeyOf(file)).held) {
      held_.splice(held_.begin(), held_, *held);
      return held_.front().descriptor;
    }
  }
  std::shared_ptr<const File> descriptor = file.Reopen();
  const Lock lock(mutex_);
  Hold(file, descriptor);
  return descriptor;
}

void OpenFiles::Hold(const OpenFile& file, std::shared_ptr<const File> descriptor) {
  Entry& entry = entries_.at(KeyOf(file));
  if (entry.held) return;
  entry.held = held_.insert(held_.begin(), {&file, std::move(descriptor)});
  for (; held_.size() > options_.max_descriptors; held_.pop_back()) entries_.at(KeyOf(*held_.back().file)).held.reset();
}

void OpenFiles::Forget(const OpenFile& file) {
  const Lock lock(mutex_);
  const auto entry = entries_.extract(KeyOf(file));
  if (entry && entry.mapped().held) held_.erase(*entry.mapped().held);
}

}  // namespace tensormount
