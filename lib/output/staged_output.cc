#include "output/staged_output.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/error.h"
#include "base/wording.h"
#include "output/disk.h"
#include "output/stand_in.h"

namespace tensormount {
namespace {

// Calls stat(), which follows symlinks. Returns nullopt if the path or the symlink's target does not exist.
std::optional<struct stat> TargetStatus(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return std::nullopt;
  throw SystemError(path.native(), "examine it");
}

// Returns `path` in a form that has both a parent and a real file name (not "." or ".."). The path of an existing
// directory is made canonical.
Path Normalised(Path path) {
  const Path last = path.filename();
  const std::optional<struct stat> status = TargetStatus(path);
  if (last.empty() || last == "." || last == ".." || (status && S_ISDIR(status->st_mode))) {
    path = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
    if (!path.has_filename()) path = path.parent_path();
  }
  return path.has_parent_path() ? path : "." / path;
}

}  // namespace

StagedOutput::NewFile::~NewFile() {
  try {
    if (descriptor() >= 0) Close();
  } catch (...) {
    output_.failure_to_close_ = std::current_exception();
  }
}

StagedOutput::StagedOutput(Destination destination, Runtime& runtime, Supersedes supersedes)
    : destination_{Normalised(std::move(destination.path)), destination.force, destination.attributes,
                   std::move(destination.copied_whole)},
      runtime_(runtime.shared_from_this()),
      supersedes_(std::move(supersedes)),
      name_(destination_.path.filename()),
      staging_(Prepare(), destination_.path, runtime.files) {
  if (!disk::IsFolder(destination_.path)) return;
  for (const Path& stale : Superseded(destination_.path)) RequireReplaceable(stale, false);
}

// If the destination is an existing directory, output is staged inside it rather than beside it: the directory may be a
// mount point, or the only place where the user may write.
Path StagedOutput::StagingFor(const Path& destination) {
  const Path path = Normalised(destination);
  return StagingFolder::PathFor(disk::IsFolder(path) ? path : path.parent_path(), path);
}

Path StagedOutput::Prepare() const {
  const Path& path = destination_.path;
  const Path beside = StagingFolder::PathFor(path.parent_path(), path);
  if (!disk::IsFolder(path)) {
    RequireReplaceable(path, false);
  } else if (disk::IsFolder(beside)) {
    try {
      const StagingFolder cleans_up_killed_attempt(beside, path, runtime_->files);
    } catch (const Error& failure) {
      // A refusal means that `beside` holds files that are not ours. Leave them alone and carry on. This output does
      // not need `beside`, because it is staged inside the destination.
      failure.RethrowUnless(kRefused);
    }
  }
  return StagingFor(path);
}

Path StagedOutput::Staged(const std::string& relative) const {
  if (!IsContainedPath(relative)) {
    throw Error(kRefused, relative, "this name leads outside the destination", "leave it out");
  }
  return folder() / (std::string(StagingFolder::kNew) + relative.substr(name_.size()));
}

mode_t StagedOutput::ModeFor(const Attributes& attributes) const {
  const gid_t group = staging_.group();
  const mode_t readers = destination_.attributes.ModeFor(group) & attributes.ModeFor(group);
  return S_IRWXU | ((readers & S_IRGRP) != 0 ? S_IRWXG : 0) | ((readers & S_IROTH) != 0 ? S_IRWXO : 0);
}

StagedOutput::NewFile StagedOutput::Create(const std::string& relative, const Attributes& attributes) const {
  const Path path = Staged(relative);
  const Path final_path = destination_.path.parent_path() / relative;
  mode_t mode = ModeFor(attributes) & 0666;
  // Fail now if the file cannot be replaced, rather than in Commit after hours of writing.
  const std::optional<struct stat> replaced = RequireReplaceable(final_path, false);
  if (replaced && S_ISREG(replaced->st_mode)) mode &= ModeFor(Attributes::Of(LimitedByAcl(*replaced, final_path)));
  disk::CreateFolders(path.parent_path(), ModeFor({}));
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) throw SystemError(final_path.native(), "create it");
  return {File(descriptor, final_path), *this};
}

void StagedOutput::CreateFolder(const std::string& relative, const Attributes& attributes) const {
  disk::CreateFolders(Staged(relative), ModeFor(attributes));
}

StagedOutput::NewFile StagedOutput::Reopen(const std::string& relative) const {
  const Path final_path = destination_.path.parent_path() / relative;
  const int descriptor = open(Staged(relative).c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) throw SystemError(final_path.native(), "write it");
  return {File(descriptor, final_path), *this};
}

bool StagedOutput::Share(const std::string& first, const std::string& relative) const {
  RequireReplaceable(destination_.path.parent_path() / relative, false);
  if (link(Staged(first).c_str(), Staged(relative).c_str()) == 0) return true;
  if (ioctl(Create(relative).descriptor(), FICLONE, Reopen(first).descriptor()) == 0) return true;
  disk::RemoveAll(Staged(relative));
  return false;
}

void StagedOutput::Restore(const std::string& relative, const Stamp& stamp) const {
  const Path path = Staged(relative);
  const Path final_path = destination_.path.parent_path() / relative;
  Attributes readers{.mode = stamp.permissions & 0444, .group = destination_.attributes.group};
  if (const std::optional<struct stat> replaced = LinkStatus(final_path); replaced && S_ISREG(replaced->st_mode)) {
    readers.LimitTo(Attributes::Of(LimitedByAcl(*replaced, final_path)));
  }
  const mode_t denied_readers = stamp.permissions & 0044 & ~readers.ModeFor(staging_.group());
  const mode_t needed_to_commit = disk::IsFolder(path) ? S_IRWXU : S_IRUSR;
  const mode_t mode =
      (stamp.permissions & ~(denied_readers | denied_readers >> 1 | denied_readers >> 2)) | needed_to_commit;
  const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, stamp.modified};
  // Ignore EPERM and EOPNOTSUPP, because some filesystems cannot store permissions.
  const auto is_done = [](int result) { return result == 0 || errno == EPERM || errno == EOPNOTSUPP; };
  if (!is_done(chmod(path.c_str(), mode)) || !is_done(utimensat(AT_FDCWD, path.c_str(), times.data(), 0))) {
    throw SystemError(final_path.native(), "set its time and permissions");
  }
}

void StagedOutput::ThrowIfStopped() const {
  if (runtime_->options.stop.stop_requested()) throw Cancelled();
}

void StagedOutput::Rename(const std::string& relative, const std::string& suffix) const {
  if (LinkStatus(Staged(relative + suffix))) {
    throw Error(kRefused, relative + suffix, "it already exists", "extract that file on its own");
  }
  disk::Rename(Staged(relative), Staged(relative + suffix));
}

std::vector<Path> StagedOutput::Superseded(const Path& folder) const {
  std::vector<Path> stale;
  // A directory that is writable but not readable cannot be listed.
  if (!supersedes_ || (access(folder.c_str(), R_OK) != 0 && errno == EACCES)) return stale;
  for (const std::string& name : NamesIn(folder, folder)) {
    if (supersedes_(folder / name) && !disk::IsFolder(folder / name)) stale.push_back(folder / name);
  }
  return stale;
}

void StagedOutput::RequireNoSource(const Path& existing) const {
  const std::optional<struct stat> target = TargetStatus(existing);
  if (!target) return;
  if (runtime_->files.Contains(FileId::Of(*target)) && !destination_.copied_whole.contains(FileId::Of(*target))) {
    throw Error(kRefused, existing.native(), "it is part of the model being read", "choose another destination");
  }
  if (!S_ISREG(target->st_mode) && !S_ISDIR(target->st_mode)) {
    throw Error(kRefused, existing.native(), "it is a device or a pipe", "name a file");
  }
}

std::optional<struct stat> StagedOutput::RequireReplaceable(const Path& existing, bool by_folder) const {
  const std::optional<struct stat> status = LinkStatus(existing);
  if (!status) return status;
  if (S_ISDIR(status->st_mode)) throw Error(kRefused, existing.native(), "it is a folder", "name the file to write");
  if (by_folder) {
    throw Error(kRefused, existing.native(), "a file and a folder cannot replace each other", "move it away first");
  }
  RequireNoSource(existing);
  if (!destination_.force) {
    throw Error(kRefused, existing.native(), "it already exists", {"pass ", Term::kForceOption, " to replace it"});
  }
  return status;
}

void StagedOutput::MoveIntoPlace(const Path& from, const Path& to) const {
  if (destination_.force) return disk::Rename(from, to);
  disk::RenameToNewName(from, to);
}

void StagedOutput::RequireReady() const {
  if (failure_to_close_) std::rethrow_exception(failure_to_close_);
  disk::Walk(folder(), [&](const Path& path, const struct stat&) {
    disk::Sync(folder() / path);
    return true;
  });
  runtime_->files.RequireUnchanged(runtime_->options.stop);
}

void StagedOutput::CommitAs(const std::string& name) const {
  RequireReady();
  disk::Rename(Staged(name_), destination_.path.parent_path() / name);
  disk::Sync(destination_.path.parent_path());
}

void StagedOutput::Commit(const std::map<std::string, std::string>& interim_suffixes) const {
  RequireReady();
  if (disk::IsFolder(Staged(name_)) && disk::IsFolder(destination_.path)) {
    CommitIntoFolder();
  } else {
    CommitWithSiblings(interim_suffixes);
  }
}

Merge StagedOutput::PlanMerge() const {
  const Path& target = destination_.path;
  Merge merge;
  std::set<Path> displaced;
  std::vector<Path> merged_folders(1);
  disk::Walk(Staged(name_), [&](const Path& path, const struct stat& status) {
    if (S_ISDIR(status.st_mode) && disk::IsFolder(target / path)) {
      merged_folders.push_back(path);
      return true;
    }
    if (RequireReplaceable(target / path, S_ISDIR(status.st_mode))) displaced.insert(path);
    merge.added.push_back(path);
    return false;
  });
  for (const Path& folder : merged_folders) {
    for (const Path& stale : Superseded(target / folder)) {
      if (RequireReplaceable(stale, false)) displaced.insert(folder / stale.filename());
    }
  }
  merge.displaced.assign(displaced.begin(), displaced.end());
  return merge;
}

void StagedOutput::CommitIntoFolder() const {
  const Path& target = destination_.path;
  const Merge merge = PlanMerge();
  if (merge.added.size() == 1 && (merge.displaced.empty() || merge.displaced == merge.added)) {
    MoveIntoPlace(Staged(name_) / merge.added.front(), target / merge.added.front());
    disk::Sync((target / merge.added.front()).parent_path());
  } else if (merge.displaced.empty() || !ApplyMergeBehindStandIn(merge, folder(), target, runtime_->files)) {
    ApplyMerge(merge, folder(), target);
  }
}

// Commits a main file, name(), and the files beside it, such as a pack's later shards. There are three steps:
// 1. The new shards move into place under temporary names, which leaves the old pack intact.
// 2. The main file is renamed atomically. This is the commit point.
// 3. The new shards get their final names. Until then, readers find them under the temporary names.
void StagedOutput::CommitWithSiblings(const std::map<std::string, std::string>& interim_suffixes) const {
  const std::string target = destination_.path;
  const Path parent = destination_.path.parent_path();
  const bool is_folder = disk::IsFolder(Staged(name_));
  // The main file is normally staged under name(). If it is not there, Rename() has added a suffix to mark the file as
  // damaged. It is then the only staged file, so read the suffix from the directory listing.
  const std::string main_suffix =
      LinkStatus(Staged(name_)) ? "" : NamesIn(folder(), folder()).at(0).substr(StagingFolder::kNew.size());
  RequireReplaceable(target + main_suffix, is_folder);
  std::set<Path> stale;
  for (const Path& path : is_folder ? std::vector<Path>() : Superseded(parent)) {
    RequireNoSource(path);
    stale.insert(path);
  }
  for (const auto& [suffix, interim] : interim_suffixes) {
    RequireReplaceable(target + suffix, false);
    RequireNoSource(target + interim);
    stale.erase(target + suffix);
  }

  std::vector<Path> undone_on_failure;
  try {
    for (const auto& [suffix, interim] : interim_suffixes) {
      if (!LinkStatus(target + interim)) undone_on_failure.emplace_back(target + interim);
      disk::Rename(Staged(name_ + suffix), target + interim);
    }
    if (!interim_suffixes.empty()) disk::Sync(parent);
    MoveIntoPlace(Staged(name_ + main_suffix), target + main_suffix);
  } catch (const Error&) {
    for (const Path& path : undone_on_failure) unlink(path.c_str());
    throw;
  }
  disk::Sync(parent);
  for (const auto& [suffix, interim] : interim_suffixes) MoveIntoPlace(target + interim, target + suffix);
  std::ranges::for_each(stale, disk::RemoveAll);
  if (!interim_suffixes.empty() || !stale.empty()) disk::Sync(parent);
}

}  // namespace tensormount
