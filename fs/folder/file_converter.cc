#include "folder/file_converter.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/system.h"
#include "output/disk.h"
#include "process/log.h"
#include "store/eligibility.h"
#include "store/held_file_steps.h"
#include "store/replace.h"

namespace tensormount::folder {
namespace {

using store::FolderRequest;

// Uses an F_WRLCK lease to detect whether anyone else is using a file. The kernel refuses the lease if any other
// descriptor or mapping refers to the file. This also catches programs that bypass our mount. A process that opens the
// file during the lease has to wait. Closing the descriptor ends the lease.
class WriteLease {
 public:
  explicit WriteLease(const File& file) : file_(file) {
    // Take no lease on a network filesystem, which may refuse one even if nobody has the file open.
    if (IsNetworkFilesystem(file.FilesystemType())) return;
    fcntl(file.descriptor(), F_SETSIG, SIGURG);  // The default lease-break signal, SIGIO, would kill this process.
    is_supported_ = fcntl(file.descriptor(), F_SETLEASE, F_WRLCK) == 0 || errno == EAGAIN;
  }

  bool is_contested() const { return is_supported_ && fcntl(file_.descriptor(), F_GETLEASE) != F_WRLCK; }

 private:
  const File& file_;
  bool is_supported_ = false;
};

// Resolves a path within the shrunk folder to an Entry. While this object exists, it holds a lookup count on each entry
// along the path, as the kernel would, so that those entries stay in the table.
class PathLookup {
 public:
  PathLookup(Entries& entries, const Path& path) : entries_(entries), chain_{entries.At(Entries::kRoot)} {
    if (!IsContainedPath(path.native())) return;
    const Lock lock(entries.mutex);
    try {
      for (const Path& name : path) {
        const std::optional<Entries::Child> child = entries.FindChild(entries.Open(*chain_.back()), name);
        if (!child) return;
        chain_.push_back(entries.Remember(chain_.back(), name, *child));
      }
      entry_ = chain_.back().get();
    } catch (const ErrnoError&) {
      // The path no longer exists, so `entry_` stays null.
    }
  }
  ~PathLookup() {
    const Lock lock(entries_.mutex);
    try {
      for (const EntryPtr& entry : chain_) entries_.Forget(entry->number, 1);
    } catch (const std::exception& failure) {
      LogError(Explain(failure));
    }
  }
  PathLookup(const PathLookup&) = delete;
  PathLookup& operator=(const PathLookup&) = delete;

  // Returns the path's entry, or null if the path does not exist.
  Entry* entry() const { return entry_; }

 private:
  Entries& entries_;
  std::vector<EntryPtr> chain_;
  Entry* entry_ = nullptr;
};

// Waits briefly for the file to have no open handles, and returns false if it stays open. The wait is needed because
// the kernel sends the FUSE release request a moment after close() has returned.
bool AwaitClosing(Entries& entries, const Entry& entry) {
  for (int attempt = 0; attempt < 20; ++attempt, std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const Lock lock(entries.mutex);
    if (entry.handles == 0) return true;
  }
  return false;
}

}  // namespace

FileConverter::FileConverter(Entries& entries, Runtime& runtime)
    : entries_(entries),
      runtime_(runtime),
      packs_(std::make_shared<store::StoredFiles>(entries.folder().store(), runtime)) {}

void FileConverter::MakePlain(Entry& entry, uint64_t size) {
  if (!entry.is_shrunk) return;
  // While `open_inode` exists, Entries::Sweep does not delete the file.
  const auto [open_inode, held, shrunk] = [&] {
    const Lock lock(entries_.mutex);
    const InodeFd inode = entries_.Open(entry);
    // In the store, a symlink stands for each shrunk file, and someone may have copied that symlink. Such a copy
    // depends on this file's metadata, which decompressing deletes. So first make each copy an independent shrunk file.
    // Hold the mutex, or a concurrent rename could make the search miss a copy.
    store::SeparateCopies(entries_.folder());
    return std::tuple(inode, entry.held.value(), entry.shrunk.value());
  }();
  Job job{{.stop = runtime_.options.stop}, runtime_.threads};
  store::Refill(held, shrunk, *ContentOf(shrunk), std::min(size, shrunk.size), job);
  const Lock lock(entries_.mutex);
  std::exception_ptr failure;
  try {
    store::MarkPlain(held);
  } catch (const Error&) {
    if (!LinkStatus(held.plain_inode())) throw;
    failure = std::current_exception();
  }
  entry.shrunk.reset();
  entry.is_shrunk = false;
  if (failure) std::rethrow_exception(failure);
  Release(entry);
}

// A failure is only logged. The inode then stays in the store's held/ directory, where the mount can still use it.
void FileConverter::Release(Entry& entry) try {
  const store::HeldFile held = entry.held.value();
  const InodeFd inode = entries_.Open(entry);
  store::ReleaseInode(held, NamesOf(entry, held.CountNames(),
                                    [&](const Path& path) { return store::HeldFile::KeyAt(path) == held.key(); }));
  if (LinkStatus(held.plain_inode())) return;
  entries_.SetHeld(entry, std::nullopt);
  if (inode->Status().st_nlink == 0) entry.unlinked_inode = inode;
} catch (const Error& failure) {
  if (!LinkStatus(entry.held->plain_inode())) entries_.SetHeld(entry, std::nullopt);
  LogWarning(Explain(failure));
}

void FileConverter::UpdateRecordTimes(Entry& entry, std::optional<timespec> modified) {
  if (!entry.shrunk) return;
  store::ShrunkFile shrunk = *entry.shrunk;
  shrunk.modified = modified.value_or(shrunk.modified);
  clock_gettime(CLOCK_REALTIME, &shrunk.changed);
  try {
    entry.held->WriteRecord(shrunk);
  } catch (const Error&) {
    // The metadata file could not be written, perhaps because the disk is full. Fail only if a new mtime would be lost.
    // Other changes, such as a chmod, are already in the inode, so they lose only the ctime update.
    if (modified) throw;
  }
  entry.shrunk = shrunk;
}

std::vector<Path> FileConverter::NamesOf(const Entry& entry, nlink_t count,
                                         const std::function<bool(const Path&)>& is_name) const {
  if (count == 0) return {};
  const Path tree = entries_.folder().tree();
  Path inside = entry.name;
  for (const Entry* above = entry.parent.get(); above->parent; above = above->parent.get())
    inside = above->name / inside;
  // Check that no directory along the path is a symlink. A symlink could lead into our own mount, and following it
  // would deadlock, because the mount would wait for this call to finish.
  Path reached = tree;
  const Path directories = inside.parent_path();
  const bool has_no_symlink = std::all_of(directories.begin(), directories.end(), [&](const Path& step) {
    reached /= step;
    return disk::IsFolder(reached);
  });
  if (count == 1 && has_no_symlink && is_name(tree / inside)) return {tree / inside};
  std::vector<Path> names;
  disk::Walk(tree, [&](const Path& path, const struct stat& status) {
    if (!S_ISDIR(status.st_mode) && is_name(tree / path)) names.push_back(tree / path);
    return S_ISDIR(status.st_mode) && access((tree / path).c_str(), R_OK | X_OK) == 0;
  });
  return names;
}

std::optional<std::string> FileConverter::Shrink(Entry& entry, const FolderRequest& request) {
  const Lock changing(entry.changing);
  if (!AwaitClosing(entries_, entry)) return std::string(store::kInUse);
  std::optional<File> file;
  {
    const Lock lock(entries_.mutex);
    const InodeFd inode = entries_.Open(entry);
    const struct stat status = inode->Status();
    if (entry.held || !store::HasSameBytes(request.status, status) || status.st_ctim != request.status.st_ctim)
      return std::string(store::kBeingWritten);
    const FileId id = FileId::Of(status);
    const std::vector<Path> names =
        NamesOf(entry, status.st_nlink, [&](const Path& path) { return store::IdAt(path) == id; });
    if (names.empty() || names.size() != status.st_nlink) return "a hard link elsewhere would keep its space in use";
    file.emplace(store::OpenOwnForWriting(PathOf(inode)));
    const WriteLease lease(*file);
    if (lease.is_contested()) return std::string(store::kInUse);
    if (!store::HasSameBytes(status, inode->Status())) return std::string(store::kBeingWritten);

    const store::HeldFile held(entries_.folder().folder(), store::RandomKey());
    const store::ShrunkFile shrunk{request.sha256, static_cast<uint64_t>(status.st_size), status.st_mtim,
                                   status.st_ctim};
    // Updates `entry` to match the state on the disk. This works even if the steps below fail part-way.
    const auto update_entry = [&]() REQUIRES(entries_.mutex) {
      entries_.SetHeld(entry, held);
      if (!LinkStatus(held.empty_inode())) return Release(entry);
      entry.shrunk = shrunk;
      entry.is_shrunk = true;
    };
    try {
      store::HoldInode(held, id, names);
      const struct stat now = inode->Status();
      if (!lease.is_contested() && now.st_nlink == 1 && store::HasSameBytes(status, now))
        store::MarkShrunk(held, shrunk);
    } catch (const Error&) {
      update_entry();
      throw;
    }
    update_entry();
    if (!entry.is_shrunk) return std::string(store::kInUse);
  }
  const std::array<timespec, 2> times = {request.status.st_atim, request.status.st_mtim};
  if (ftruncate(file->descriptor(), 0) != 0) throw SystemError(file->name(), "free its space");
  futimens(file->descriptor(), times.data());
  return std::nullopt;
}

std::optional<std::string> FileConverter::Execute(const FolderRequest& request) {
  if (request.action == FolderRequest::Action::kSweep) {
    const Lock lock(entries_.mutex);
    entries_.Sweep();
    return std::nullopt;
  }
  const PathLookup found(entries_, store::TextIn(request.path));
  Entry* entry = found.entry();
  if (request.action == FolderRequest::Action::kShrink)
    return entry != nullptr ? Shrink(*entry, request) : std::string(store::kBeingWritten);
  if (entry == nullptr) store::FailChangedMeanwhile(store::TextIn(request.path));
  const Lock changing(entry->changing);
  MakePlain(*entry, kMaxSize);
  return std::nullopt;
}

void FileConverter::Answer(FolderRequest& request) try {
  const std::optional<std::string> reason = Execute(request);
  request.outcome = reason ? FolderRequest::Outcome::kLeftAlone : FolderRequest::Outcome::kDone;
  store::SetText(request.cause, reason.value_or(""));
} catch (const Error& failure) {
  request.outcome = FolderRequest::Outcome::kFailed;
  request.kind = failure.kind();
  const std::string text = Explain(failure);
  const size_t remedy = std::min(text.rfind("; "), text.size());
  store::SetText(request.cause, text.substr(0, remedy));
  store::SetText(request.remedy, text.substr(std::min(remedy + 2, text.size())));
}

}  // namespace tensormount::folder
