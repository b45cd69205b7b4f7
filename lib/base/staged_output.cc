#include "base/staged_output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

Destination Normalised(Destination destination) {
  const Path last = destination.path.filename();
  if (last.empty() || last == "." || last == ".." || fs::is_directory(destination.path)) {
    destination.path = fs::weakly_canonical(fs::absolute(destination.path));
    if (!destination.path.has_filename()) destination.path = destination.path.parent_path();
  }
  if (!destination.path.has_parent_path()) destination.path = "." / destination.path;
  return destination;
}

// Beside the destination, or inside a folder that exists: that may be a mount point, or all the user may write to.
Path StagingFor(const Path& destination) {
  const Path parent = fs::is_directory(destination) ? destination : destination.parent_path();
  return parent / ("." + destination.filename().string().substr(0, 200) + ".partial");
}

File Claim(const Path& staging, const Path& destination) {
  if (mkdir(staging.c_str(), 0700) != 0 && errno != EEXIST) throw SystemError(destination.string(), "create it");
  File lock(staging, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  const bool ours = lock.Status().st_uid == geteuid() || fs::is_empty(staging);
  if (!ours || (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) {
    throw Error(destination.string(), "another command is writing it", "wait for that to end, or choose another name");
  }
  for (const fs::directory_entry& left_over : fs::directory_iterator(staging)) fs::remove_all(left_over);
  return lock;
}

std::optional<std::pair<dev_t, ino_t>> IdentityOf(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

bool IsFolder(const Path& path) { return fs::is_directory(fs::symlink_status(path)); }

}  // namespace

StagedOutput::StagedOutput(Destination destination)
    : destination_(Normalised(std::move(destination))),
      name_(destination_.path.filename()),
      staging_(StagingFor(destination_.path)),
      lock_([&] {
        for (const Path& source : destination_.sources) {
          if (const auto identity = IdentityOf(source)) sources_.insert(*identity);
        }
        if (!IsFolder(destination_.path)) RequireReplaceable(destination_.path);
        return Claim(staging_, destination_.path);
      }()) {}

StagedOutput::~StagedOutput() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

Path StagedOutput::Staged(const std::string& relative) const {
  if (!IsContainedPath(relative)) throw Error(relative, "this name leads outside the destination", "leave it out");
  return staging_ / (std::string(kStagedName) + relative.substr(name_.size()));
}

File StagedOutput::Create(const std::string& relative) const {
  const Path path = Staged(relative);
  const Path final_path = destination_.path.parent_path() / relative;
  // Says now what Commit would say after hours of writing.
  if (IsFolder(final_path)) throw Error(final_path.string(), "it is a folder", "name the file to write");
  RequireReplaceable(final_path);
  fs::create_directories(path.parent_path());
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) throw SystemError(final_path.string(), "create it");
  return {descriptor, final_path};
}

void StagedOutput::CreateFolder(const std::string& relative) const { fs::create_directories(Staged(relative)); }

void StagedOutput::Rename(const std::string& relative, const std::string& suffix) const {
  if (fs::exists(Staged(relative + suffix))) {
    throw Error(relative + suffix, "it already exists", "extract that file on its own");
  }
  fs::rename(Staged(relative), Staged(relative + suffix));
}

void StagedOutput::RequireReplaceable(const Path& existing) const {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(existing, ignored);
  if (!fs::exists(status)) return;
  if (const auto identity = IdentityOf(existing); identity && sources_.contains(*identity)) {
    throw Error(existing.string(), "it is part of the model being read", "choose another destination");
  }
  if (fs::is_other(fs::status(existing, ignored))) {
    throw Error(existing.string(), "it is a device or a pipe", "name a file, or use `tensormount cat`");
  }
  if (!destination_.force) throw Error(existing.string(), "it already exists", "pass --force to replace it");
}

void StagedOutput::PlanMoves(const Move& move, std::vector<Move>& moves) const {
  if (IsFolder(move.from) && IsFolder(move.to)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(move.from)) {
      PlanMoves({entry.path(), move.to / entry.path().filename()}, moves);
    }
    return;
  }
  if (fs::exists(fs::symlink_status(move.to)) && IsFolder(move.from) != IsFolder(move.to)) {
    throw Error(move.to.string(), "a file and a folder cannot replace each other", "move it away first");
  }
  RequireReplaceable(move.to);
  moves.push_back(move);
}

void StagedOutput::Commit() const {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(staging_)) File(entry, O_RDONLY).Sync();

  std::vector<Move> moves;
  for (const fs::directory_entry& entry : fs::directory_iterator(staging_)) {
    const std::string suffix = entry.path().filename().string().substr(kStagedName.size());
    if (!suffix.empty()) PlanMoves({entry.path(), destination_.path.string() + suffix}, moves);
  }
  if (fs::exists(Staged(name_))) PlanMoves({Staged(name_), destination_.path}, moves);
  for (const Move& move : moves) {
    if (rename(move.from.c_str(), move.to.c_str()) != 0) throw SystemError(move.to.string(), "create it");
  }
  File(staging_.parent_path(), O_RDONLY).Sync();
}

}  // namespace tensormount
