#include "store/eligibility.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "source/file_identity.h"

namespace tensormount::store {
namespace {

// Recognises the names that huggingface_hub, Ollama, LM Studio, browsers and others give to a partial download. aria2
// is different: it downloads straight to the final name, and keeps a NAME.aria2 control file next to the download.
bool IsUnfinishedDownload(const Path& path) {
  constexpr std::array kEndings = {".incomplete", "-partial", ".partial", ".part", ".crdownload", ".download", ".tmp"};
  const std::string name = path.filename();
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); }) ||
         name.starts_with("downloading_") || access((path.native() + ".aria2").c_str(), F_OK) == 0;
}

bool MayBeWritten(const FoundFile& file) {
  constexpr time_t kQuietSeconds = 300;
  const File opened(file.path(), O_RDONLY | O_NONBLOCK);
  const ReadLease::Writers writers = ReadLease(opened).writers();
  if (writers == ReadLease::Writers::kUnknown) return time(nullptr) - file.status.st_mtim.tv_sec < kQuietSeconds;
  return writers == ReadLease::Writers::kSome;
}

}  // namespace

std::optional<std::string> ReasonToSkip(const FoundFile& file) {
  if (std::ranges::any_of(file.names, IsUnfinishedDownload)) return "it is being downloaded";
  if (file.status.st_nlink > file.names.size()) {
    return Counted(file.status.st_nlink - file.names.size(), "hard link") + " elsewhere would keep its space in use";
  }
  if (file.status.st_uid != geteuid() && geteuid() != 0) return "it belongs to another user";
  if (access(file.path().c_str(), R_OK) != 0 && errno == EACCES) return "you have no permission to read it";
  for (const Path& name : file.names) {
    const bool is_read_only = access(name.parent_path().c_str(), W_OK) != 0 && (errno == EACCES || errno == EROFS);
    if (is_read_only) return "you have no permission to write to its folder";
  }
  if (MayBeWritten(file)) return std::string(kBeingWritten);
  return std::nullopt;
}

std::vector<PublishedHash> PublishedHashesOf(const FoundFile& file) {
  std::vector<PublishedHash> hashes;
  const std::vector<Path> shown = {file.shown};
  for (const std::vector<Path>* paths : {&shown, &file.names, &file.symlinks}) {
    for (const Path& path : *paths) {
      if (std::optional<PublishedHash> hash = FindPublishedHash(path);
          hash && std::ranges::count(hashes, hash->hex, &PublishedHash::hex) == 0)
        hashes.push_back(*std::move(hash));
    }
  }
  return hashes;
}

bool IsUnchangedSinceFound(const FoundFile& file) {
  const std::optional<struct stat> now = LinkStatus(file.path());
  return now && HasSameBytes(file.status, *now);
}

bool HasSameBytes(const struct stat& before, const struct stat& now) {
  return FileId::Of(before) == FileId::Of(now) && before.st_size == now.st_size && before.st_mtim == now.st_mtim;
}

void SkipExcluded(Found& found, const Path& folder, std::span<const std::string> globs) {
  const auto is_excluded = [&](const Path& path) {
    if (!IsWithin(path, folder)) return false;
    const auto matches = [&](const Path& part) {
      return std::ranges::any_of(globs, [&](const std::string& glob) { return MatchesGlob(glob, part.native()); });
    };
    const Path inside = path.lexically_relative(folder);
    return matches(inside) || std::any_of(inside.begin(), inside.end(), matches);
  };
  std::erase_if(found.files, [&](const FoundFile& file) {
    if (!is_excluded(file.shown) && std::ranges::none_of(file.symlinks, is_excluded)) return false;
    found.left_alone.push_back(LeftAlone::Of(file, "it is excluded"));
    return true;
  });
}

void SkipFoldersUsedAsCwd(Found& found) {
  if (found.files.empty()) return;
  for (const std::string& pid : NamesIn("/proc", "/proc")) {
    std::error_code unreadable;
    const FoundFolder* in =
        found.FolderContaining(std::filesystem::read_symlink(Path("/proc") / pid / "cwd", unreadable));
    if (in == nullptr) continue;
    std::erase_if(found.files, [&](const FoundFile& file) {
      if (found.FolderContaining(file.path()) != in) return false;
      found.left_alone.push_back(LeftAlone::Of(
          file,
          "process " + pid + " entered the folder before it was mounted; end that process, or run cd \"$PWD\" in it"));
      return true;
    });
  }
}

}  // namespace tensormount::store
