#include "store/shrunk_folder.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <random>

#include "base/file_lock.h"
#include "base/mount_table.h"
#include "open/mount_note.h"
#include "open/store_json.h"
#include "output/disk.h"

namespace tensormount::store {
namespace {

Json TextsAsJson(const std::vector<std::string>& texts) {
  Json json = Json::array();
  for (const std::string& text : texts) json.push_back(BytesAsJson(text));
  return json;
}

std::vector<std::string> TextsIn(const Json& json) {
  std::vector<std::string> texts;
  for (const Json& text : json) texts.push_back(BytesIn(text));
  return texts;
}

// Finds the placeholder symlinks under `folder`, and adds them to `names`. Each placeholder stands for a shrunk file.
// `fd_path` is a short path to `folder` through /proc/self/fd, because the real path in a deep tree can exceed
// PATH_MAX. File types come from the directory listing, which avoids a stat of each file.
void AddHeldNames(const Path& fd_path, const Path& folder, HeldNames& names) {
  const File opened(open(fd_path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), folder);
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/self/fd/{}", opened.descriptor()), failure), end;
       !failure && entry != end; entry.increment(failure)) {
    std::error_code unknown;
    if (!entry->is_symlink(unknown)) {
      if (entry->is_directory(unknown)) AddHeldNames(entry->path(), folder / entry->path().filename(), names);
    } else if (const auto key = HeldFile::KeyIn(std::filesystem::read_symlink(entry->path(), unknown).native())) {
      names.by_key[*key].push_back(folder / entry->path().filename());
    }
    names.is_complete &= !unknown;
  }
  names.is_complete &= !failure;
}

}  // namespace

std::vector<ShrunkFolder> ShrunkFolder::AllIn(const Store& store) {
  const Path parent = store.shrunk_folders();
  std::vector<ShrunkFolder> folders;
  for (const std::string& name : LinkStatus(parent) ? NamesIn(parent, parent) : std::vector<std::string>()) {
    if (IsKey(name) && disk::IsFolder(parent / name)) folders.emplace_back(parent / name);
  }
  std::ranges::sort(folders);
  return folders;
}

std::map<Path, Path> ShrunkFolder::Mounted() {
  std::map<Path, Path> mounted;
  for (const MountedFilesystem& mount : MountTable()) {
    const Path source = mount.source;
    const bool is_folder = source.parent_path().filename() == "folders" && IsKey(source.filename().native());
    if (mount.is_ours && !mount.is_covered && is_folder) mounted[mount.point] = source;
  }
  return mounted;
}

FolderSettings ShrunkFolder::ReadSettings() const {
  const Json json = ReadChecked(folder_ / "folder.json", kFolderVersion);
  const Json& after = json.at("after");
  return {BytesIn(json.at("path")),
          BytesIn(json.at("disk")),
          after.is_null() ? std::nullopt : std::optional(std::chrono::seconds(after.get<int64_t>())),
          TextsIn(json.at("exclude")),
          json.at("parity"),
          TextsIn(json.at("options")),
          json.at("restored")};
}

void ShrunkFolder::Write(const FolderSettings& settings) const {
  WriteChecked(folder_ / "folder.json", kFolderVersion,
               {{"path", BytesAsJson(settings.path)},
                {"disk", BytesAsJson(settings.disk)},
                {"after", settings.after ? Json(settings.after->count()) : Json()},
                {"exclude", TextsAsJson(settings.exclude)},
                {"parity", settings.parity},
                {"options", TextsAsJson(settings.mount_options)},
                {"restored", settings.restored}});
}

// To move a folder into the store, we create its future mount point at tree(), and swap that with the user's directory.
// Moving out swaps them back. So if tree() holds nothing but a mount point's note file (see mount_note.h), the user's
// directory is not in the store.
bool ShrunkFolder::IsInUse() const {
  if (LinkStatus(tree())) {
    return !HasNoteAt(tree()) || NamesIn(tree(), tree()) != std::vector<std::string>{kNoteName} || !ListHeld().empty();
  }
  if (!ListHeld().empty()) return true;
  return LinkStatus(folder_ / "folder.json") && HasNoteAt(ReadSettings().path);
}

// The note file holds the folder's full path in the store. Compare only the last component, the folder's random key,
// because the store may have been moved.
bool ShrunkFolder::HasNoteAt(const Path& point) const {
  const std::optional<Path> noted = ReadNote(point);
  return noted && noted->filename() == folder_.filename();
}

std::optional<Path> ShrunkFolder::mount_point() const {
  for (const MountedFilesystem& mount : MountTable()) {
    if (mount.is_ours && !mount.is_covered && mount.source == folder_) return mount.point;
  }
  return std::nullopt;
}

std::vector<HeldFile> ShrunkFolder::ListHeld() const {
  std::set<std::string> keys;
  for (const std::string& name : LinkStatus(held()) ? NamesIn(held(), held()) : std::vector<std::string>()) {
    const std::string stem = name.substr(0, name.rfind('.'));
    if (stem != name && IsKey(stem)) keys.insert(stem);
  }
  std::vector<HeldFile> files;
  for (const std::string& key : keys) files.emplace_back(folder_, key);
  return files;
}

HeldNames ShrunkFolder::FindHeldNames() const {
  HeldNames names;
  AddHeldNames(tree(), tree(), names);
  return names;
}

std::optional<File> ShrunkFolder::TryLock(std::chrono::milliseconds timeout) const {
  File file(folder_ / "lock", O_RDWR | O_CREAT, 0600);
  if (!TryToLock(file, timeout)) return std::nullopt;
  return file;
}

File ShrunkFolder::Lock() const {
  if (std::optional<File> lock = TryLock(std::chrono::seconds(5))) return *std::move(lock);
  throw Error(kTemporary, ReadSettings().path.native(),
              "it is in use by another command, by another machine or container, or by files that were open when it "
              "was unmounted",
              "close or unmount it there, or kill its daemon if that has hung, and try again");
}

File ShrunkFolder::LockForPacking(const Runtime& runtime) const {
  return WaitForLock(File(folder_ / "packing", O_RDWR | O_CREAT, 0600),
                     "waiting for another process to finish shrinking " + ReadSettings().path.native(), runtime);
}

std::string RandomKey() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace tensormount::store
