#include "disk_cache/cache_folder.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "disk_cache/lock_within.h"
#include "process/log.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

// The file name includes the format's version, so a database in another format is never opened.
constexpr std::string_view kDataFile = "blocks-v2.mdb";
constexpr std::string_view kOtherFolder = "choose another with -o cache_dir=";

void RequirePrivate(const Path& file) {
  struct stat status {};
  if (lstat(file.c_str(), &status) != 0) return;
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 0077) != 0) {
    throw Error(kRefused, file.string(), "it is not private to this user", kOtherFolder);
  }
}

// Throws if the cache folder belongs to another user and its parent is world-writable, as /var/tmp is. That user could
// have created the folder in advance, in order to swap our cache files later.
void RequireNotPlanted(const File& folder) {
  const uid_t owner = folder.Status().st_uid;
  struct stat parent {};
  if (owner != geteuid() && owner != 0 && stat(Path(folder.name()).parent_path().c_str(), &parent) == 0 &&
      (parent.st_mode & S_IWOTH) != 0) {
    throw Error(kRefused, folder.name(), "it is another user's", kOtherFolder);
  }
}

// With an address space limit, ENOMEM may mean that LMDB's map does not fit, and not that the file is damaged.
bool IsAddressSpaceLimited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

// Commits are not synced, so a power cut can corrupt the database. Each writer therefore keeps a marker file, whose
// name includes the boot ID, until it has synced and closed the database. A marker from an earlier boot shows that the
// machine went down before a writer had synced.
std::string MarkPrefix() { return std::string(kDataFile) + "-open-"; }

std::string MarkOfThisBoot() { return MarkPrefix() + BootId(); }

Path LockFileOf(const Path& data_file) { return data_file.native() + "-lock"; }

}  // namespace

Path CacheFolder::Default() {
  if (const Path base = FromEnvironment({"XDG_CACHE_HOME"}); base.is_absolute()) return base / "tensormount";
  // A mount from fstab has no HOME, and the user of a service or container may have no writable home directory.
  const auto is_usable = [](const Path& home) {
    return home.is_absolute() && (access(home.c_str(), W_OK) == 0 || access((home / ".cache").c_str(), W_OK) == 0);
  };
  if (const Path home = FromEnvironment({"HOME"}); is_usable(home)) return home / ".cache/tensormount";
  const passwd* user = getpwuid(geteuid());  // Tried last, since it may query a server such as LDAP.
  if (user != nullptr && is_usable(user->pw_dir)) return Path(user->pw_dir) / ".cache/tensormount";
  return "/var/tmp/tensormount-" + std::to_string(geteuid());
}

bool CacheFolder::HasDatabase() const { return access(DataFile().c_str(), F_OK) == 0; }

std::shared_ptr<const Database> CacheFolder::Open(uint64_t budget) const {
  std::error_code reported_by_mkdir;
  fs::create_directories(path_.parent_path(), reported_by_mkdir);
  if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) throw SystemError(path_.string(), "create it");
  const File lock = Lock();
  // LMDB's locks and memory map work only if every process that uses the file is on the same machine.
  if (IsNetworkFilesystem(lock.FilesystemType())) {
    throw Error(kUnsupported, path_.string(), "it is on a network filesystem", kOtherFolder);
  }
  RequireNotPlanted(lock);
  RequirePrivate(DataFile());
  RequirePrivate(LockFileOf(DataFile()));
  // If the database was deleted, remove its lock file too. A running mount may still be using the old database and its
  // lock file, and two databases must not share a lock file.
  if (!HasDatabase()) RemoveFiles();
  DiscardAfterUncleanShutdown();
  try {
    return std::make_shared<Database>(DataFile(), budget);
  } catch (const lmdb::Failure& failure) {
    // A corrupt header makes mmap fail with EINVAL or ENOMEM.
    const bool has_corrupt_header = failure.code() == EINVAL || (failure.code() == ENOMEM && !IsAddressSpaceLimited());
    if (!failure.is_damage() && !has_corrupt_header) throw;
    RemoveFiles();
    auto empty = std::make_shared<const Database>(DataFile(), budget);
    LogWarning(DataFile().string() + ": cannot open the cache (" + failure.what() + "); starting an empty one");
    return empty;
  }
}

std::shared_ptr<const Database> CacheFolder::OpenToWrite(uint64_t budget) const {
  const std::shared_ptr<const Database> database = Open(budget);
  std::string mark = path_ / (MarkOfThisBoot() + "-XXXXXX");
  std::shared_ptr<const File> held;
  {
    const File lock = Lock();
    held = std::make_shared<const File>(mkostemp(mark.data(), O_CLOEXEC), path_);
    if (held->descriptor() < 0) throw SystemError(path_.string(), "write to it");
    flock(held->descriptor(), LOCK_EX);
    RemoveStaleMarkers();
  }
  held->Sync();
  const auto close = [database, mark, held](const Database*) {
    if (database->Sync()) unlink(mark.c_str());
  };
  return {database.get(), close};
}

void CacheFolder::DiscardAfterUncleanShutdown() const {
  const std::string this_boot = MarkOfThisBoot();
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(MarkPrefix()) || name.starts_with(this_boot)) continue;
    RemoveFiles();
    fs::remove(entry);
  }
}

// Removes the marker files of dead writers. A live writer keeps its marker locked, so any unlocked marker is stale. A
// marker warns that the database has unsynced commits. The warning is not lost, because the caller has created its own
// marker and keeps it until the whole database is synced.
void CacheFolder::RemoveStaleMarkers() const {
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (!entry.path().filename().string().starts_with(MarkPrefix())) continue;
    const File mark(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC), entry.path());
    if (flock(mark.descriptor(), LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
  }
}

void CacheFolder::Discard(const Database& database) const {
  const File lock = Lock();
  if (!database.IsDeleted()) RemoveFiles();
}

void CacheFolder::Clear() const {
  if (!fs::exists(path_)) return;
  const File lock = Lock();
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (MatchesGlob("blocks-v*.mdb*", entry.path().filename())) fs::remove(entry);
  }
}

File CacheFolder::Lock() const {
  File folder(path_, O_RDONLY | O_DIRECTORY);
  if (!LockWithin(folder.descriptor(), std::chrono::seconds(5))) {
    throw Error(kTemporary, path_.string(), "another process keeps it locked", kOtherFolder);
  }
  return folder;
}

Path CacheFolder::DataFile() const { return path_ / kDataFile; }

void CacheFolder::RemoveFiles() const {
  unlink(LockFileOf(DataFile()).c_str());
  unlink(DataFile().c_str());
}

}  // namespace tensormount
