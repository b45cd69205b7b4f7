#include "source/local.h"

#include <sys/stat.h>

#include <deque>

#include "base/acl.h"
#include "base/note_name.h"
#include "base/wording.h"
#include "source/disk_folder.h"
#include "source/local_file.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

// Resolves `path` one component at a time, and returns true as soon as it reaches a path for which `is_sought` holds.
bool LeadsThrough(const Path& path, const std::function<bool(const Path&)>& is_sought) {
  std::deque<Path> steps(path.begin(), path.end());
  Path reached;
  for (int links = 0; !steps.empty() && links <= kMaxLinks;) {
    const Path next = (reached / steps.front()).lexically_normal();
    steps.pop_front();
    if (is_sought(next)) return true;
    std::error_code not_a_link;
    const Path target = fs::read_symlink(next, not_a_link);
    if (not_a_link) {
      reached = next;
    } else {
      steps.insert(steps.begin(), target.begin(), target.end());
      ++links;
    }
  }
  return false;
}

// Whether `path` is a folder that `shrink` has compressed, and is currently unmounted. Such a directory has mode 0444,
// and holds a placeholder file named kNoteName.
bool IsUnmountedShrunkFolder(const Path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || status.st_mode != (S_IFDIR | 0444)) return false;
  return std::ranges::count(NamesIn(path, path), kNoteName) > 0;
}

[[noreturn]] void FailUnmounted(const std::string& name, const std::string& what_it_is) {
  throw Error(kTemporary, name, what_it_is + " not mounted, so its files would be missed",
              {"run ", Term::kStoreMountCommand});
}

FolderEntry EntryOf(std::string name, const Path& path, struct stat status) {
  status = LimitedByAcl(status, path);
  return {.name = std::move(name),
          .is_folder = S_ISDIR(status.st_mode),
          .size = static_cast<uint64_t>(status.st_size),
          .attributes = Attributes::Of(status),
          .id = FileId::Of(status),
          .is_special = !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode),
          .stamp = Stamp::Of(status),
          .disk_path = path};
}

}  // namespace

DiskFolder::DiskFolder(const Path& path, Runtime& runtime)
    : as_typed_(path), absolute_(fs::absolute(path.empty() ? "." : path)), runtime_(runtime.shared_from_this()) {}

std::string DiskFolder::Describe(const std::string& name) const {
  return as_typed_.empty() && name.empty() ? "." : JoinPath(as_typed_, name);
}

std::vector<FolderEntry> DiskFolder::List(const std::string& name) const {
  std::vector<FolderEntry> entries;
  const Path folder = OnDisk(absolute_ / name);
  for (const std::string& child : NamesIn(folder, Describe(name))) {
    if (child == kNoteName) FailUnmounted(Describe(name), "this shrunk folder is");
    if (IsHidden(absolute_ / name / child)) continue;
    // An entry that cannot be examined, such as a broken or looping symlink, is listed as a file that fails to open, so
    // that a copy does not silently omit it.
    const Path path = folder / child;
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0) {
      entries.push_back({child});
    } else {
      entries.push_back(S_ISLNK(status.st_mode) ? FindLinked(name, child) : EntryOf(child, path, status));
    }
  }
  return entries;
}

FolderEntry DiskFolder::FindLinked(const std::string& parent, const std::string& link) const try {
  const Path path = absolute_ / parent / link;
  std::optional<FolderEntry> entry = FindEntry(JoinPath(parent, link));
  if (!entry || (entry->is_folder && LinksToAncestor(path, parent))) return {link};
  entry->name = link;
  LimitToTargetPath(path, entry->attributes);
  return *std::move(entry);
} catch (const Error& failure) {
  if (failure.Is(kTemporary)) throw;
  return {link};
}

Path DiskFolder::Canonical(const Path& path) const {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

bool DiskFolder::IsHidden(const Path& path) const {
  const Path& hidden = runtime_->files.options().hidden;
  // The hidden path is our own mount point, so looking into it would send a FUSE request to this very process.
  return !hidden.empty() && LeadsThrough(path, [&](const Path& step) { return step == hidden; });
}

// To read through the symlink `link`, a user needs search (x) permission on every directory that leads to its target.
// Reduces the read permissions in `attributes` to exclude the users who lack that permission.
void DiskFolder::LimitToTargetPath(const Path& link, Attributes& attributes) const {
  const Path here = Canonical(link.parent_path());
  for (Path folder = Canonical(link).parent_path(); !IsWithin(here, folder) && folder.has_relative_path();
       folder = folder.parent_path()) {
    const Path path = OnDisk(folder);
    if (const std::optional<struct stat> status = LinkStatus(path))
      attributes.LimitTo({.mode = (LimitedByAcl(*status, path).st_mode & 0111) << 2, .group = status->st_gid});
  }
}

bool DiskFolder::LinksToAncestor(const Path& link, Path parent) const {
  const Path target = OnDisk(link);
  std::error_code ignored;
  for (; !parent.empty(); parent = parent.parent_path()) {
    if (fs::equivalent(target, OnDisk(absolute_ / parent), ignored)) return true;
  }
  return fs::equivalent(target, OnDisk(absolute_), ignored);
}

std::optional<FolderEntry> DiskFolder::FindEntry(const std::string& name) const {
  if (IsHidden(absolute_ / name)) return std::nullopt;
  const Path path = OnDisk(absolute_ / name);
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) return EntryOf(name, path, status);
  const int code = errno;
  if (lstat(path.c_str(), &status) == 0 && LeadsThrough(path, IsUnmountedShrunkFolder))
    FailUnmounted(Describe(name), "it leads into a shrunk folder that is");
  if (code == ENOENT || code == ENOTDIR || code == ENAMETOOLONG) return std::nullopt;
  throw SystemError(Describe(name), "open it", code);
}

SourcePtr DiskFolder::OpenFile(const std::string& name) const {
  if (IsHidden(absolute_ / name)) throw SystemError(Describe(name), "open it", ELOOP);
  return OpenLocalFile(OnDisk(absolute_ / name), absolute_ / name, Describe(name), *runtime_);
}

FolderPtr LocalFolder(const Path& path, Runtime& runtime) { return std::make_shared<DiskFolder>(path, runtime); }

}  // namespace tensormount
