#pragma once

// The inode table of a mounted shrunk folder. It maps FUSE node IDs to files in the backing tree, which is the real
// directory tree in the store.

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/mutex.h"
#include "store/shrunk_folder.h"

namespace tensormount::folder {

// An errno, usually from the backing filesystem, that is returned to the calling program unchanged.
class ErrnoError : public std::exception {
 public:
  explicit ErrnoError(int code) : code_(code) {}
  int code() const { return code_; }
  const char* what() const noexcept override { return "a system call failed"; }

 private:
  int code_;
};

// Returns the result of a system call, or throws errno as an ErrnoError if the result is negative.
template <typename Result>
Result Checked(Result result) {
  if (result < 0) throw ErrnoError(errno);
  return result;
}

// A file descriptor opened with O_PATH, which keeps an inode reachable whatever happens to its names.
using InodeFd = std::shared_ptr<const File>;
// Returns a /proc path to the open file, for system calls that do not accept an O_PATH descriptor. The path leads
// straight to the inode, so using it never follows one of the user's symlinks.
inline std::string PathOf(const File& file) { return "/proc/self/fd/" + std::to_string(file.descriptor()); }
inline std::string PathOf(const InodeFd& inode) { return PathOf(*inode); }

// Identifies a file by its device, inode number and birth time. The birth time is needed because inode numbers are
// reused.
using InodeIdentity = std::tuple<dev_t, ino_t, int64_t, uint32_t>;

// A file, directory or symlink that the kernel has looked up. Non-atomic members are guarded by `Entries::mutex`.
struct Entry {
  InodeIdentity identity;
  uint64_t number = 0;
  uint64_t lookups = 0;

  // The file's last known directory and name, which are used to reopen it. The file is not simply kept open, because
  // there may be more entries than available file descriptors.
  std::shared_ptr<Entry> parent;
  std::string name;
  std::weak_ptr<const File> inode;  // The file's O_PATH descriptor. It expires when nothing has the file open.
  InodeFd unlinked_inode;           // Keeps the inode open after its last name is deleted.

  std::optional<store::HeldFile> held;
  std::optional<store::ShrunkFile> shrunk;
  std::atomic<bool> is_shrunk = false;

  unsigned handles = 0;               // The number of open FUSE file handles.
  unsigned direct_writers = 0;        // How many of the open handles write with direct I/O.
  std::optional<timespec> cached_at;  // The file's ctime when the kernel last began to cache its content.

  // Locked while the file is being opened, shrunk or decompressed, and while its attributes are being set. Lock this
  // mutex before `Entries::mutex`.
  Mutex changing;
};
using EntryPtr = std::shared_ptr<Entry>;

// Maps FUSE node IDs to the files that the kernel has looked up in the folder. Hold `mutex` to look up or change a
// name. Never hold it while reading or writing a file's content.
class Entries {
 public:
  static constexpr uint64_t kRoot = 1;

  // The result of looking up a name. In the store, a symlink stands for each shrunk file. For such a name, Child
  // describes the file's original inode (see HeldFile), not the symlink.
  struct Child {
    InodeFd inode;
    InodeIdentity identity;
    struct stat status {};
    std::optional<store::HeldFile> held;
    std::optional<store::ShrunkFile> shrunk;
  };

  explicit Entries(store::ShrunkFolder folder);

  const store::ShrunkFolder& folder() const { return folder_; }

  const InodeFd& root() const { return root_; }

  // These two look up a FUSE node ID. They lock `mutex`, so the caller must not hold it.
  EntryPtr At(uint64_t number);
  InodeFd InodeAt(uint64_t number);
  // Returns an O_PATH descriptor for the entry's file. If the file is no longer at its last known path, throws ESTALE,
  // which makes the kernel look the file up again.
  InodeFd Open(Entry& entry) REQUIRES(mutex);
  struct stat StatusOf(Entry& entry) REQUIRES(mutex);

  // Looks up `name` in the directory `parent`. Returns nullopt if there is no such name.
  std::optional<Child> FindChild(const InodeFd& parent, const std::string& name) REQUIRES(mutex);
  // Returns the child's entry, or null if the kernel has not looked it up.
  EntryPtr Find(const Child& child) REQUIRES(mutex);
  // Finds or creates the child's entry, and increments its lookup count.
  EntryPtr Remember(const EntryPtr& parent, const std::string& name, const Child& child) REQUIRES(mutex);
  // Records the file's current directory and name, so that Open can find the file later.
  static void SetLocation(Entry& entry, const EntryPtr& parent, const std::string& name);
  // Subtracts `lookups` from the entry's lookup count, and removes the entry at zero. If the removed entry kept a
  // deleted file open, returns that descriptor. Unlock `mutex` before destroying the descriptor, because closing a
  // large deleted file is slow.
  InodeFd Forget(uint64_t number, uint64_t lookups) REQUIRES(mutex);

  void SetHeld(Entry& entry, const std::optional<store::HeldFile>& held) REQUIRES(mutex);
  // Cleans up after deleted shrunk files. Once a file has no names and is not open, Sweep removes its inode and
  // metadata from the store. This works even if someone deleted the names directly in the store, bypassing the mount.
  void Sweep() REQUIRES(mutex);

  Mutex mutex;

 private:
  const store::ShrunkFolder folder_;
  const InodeFd root_;
  uint64_t last_number_ GUARDED_BY(mutex) = kRoot;
  std::unordered_map<uint64_t, EntryPtr> by_number_ GUARDED_BY(mutex);
  std::map<InodeIdentity, uint64_t> numbers_ GUARDED_BY(mutex);
  std::map<std::string, Entry*> by_key_ GUARDED_BY(mutex);
  std::deque<InodeFd> recent_folders_ GUARDED_BY(mutex);
};

}  // namespace tensormount::folder
