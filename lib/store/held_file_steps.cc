#include "store/held_file_steps.h"

#include <fcntl.h>
#include <unistd.h>

#include "output/disk.h"
#include "source/compose.h"
#include "store/copy_tree.h"
#include "store/replace.h"
#include "store/stored_file.h"

namespace tensormount::store {
namespace {

// Replaces the entry at `path`, which must still be the file `expected`, with a hard link to `inode`.
void ReplaceWithHardLink(const HeldFile& held, const Path& inode, const Path& path, std::optional<FileId> expected) {
  CreateHardLink(inode, held.spare());
  Replacement(held.spare()).Displace(path, [&](const Path& there) { return IdAt(there) == expected; });
}

void CreateKeyLink(const HeldFile& held) {
  disk::CreateLink(std::string(HeldFile::kLinkPrefix) + held.key(), held.link());
}

void Resize(const File& file, uint64_t size) {
  if (ftruncate(file.descriptor(), static_cast<off_t>(size)) != 0) throw SystemError(file.name(), "truncate it");
}

// Removes whatever is at `held.spare()`, the temporary path that ReplaceWithHardLink uses for swaps. A killed process
// may have left one of the user's files there. Such a file is not deleted, but is moved into the shrunk folder as
// "recovered-KEY".
void ClearSpare(const HeldFile& held, const ShrunkFolder& folder) {
  const std::optional<struct stat> spare = LinkStatus(held.spare());
  if (!spare) return;
  const bool is_ours = S_ISLNK(spare->st_mode) || FileId::Of(*spare) == IdAt(held.plain_inode());
  if (is_ours) {
    disk::RemoveFile(held.spare());
  } else {
    disk::RenameToNewName(held.spare(), folder.tree() / ("recovered-" + held.key()));
  }
}

// Creates a shrunk file with a new inode. The file has no name in the shrunk folder yet.
HeldFile CreateShrunk(const ShrunkFolder& folder, const std::function<ShrunkFile(const File& inode)>& set_up) {
  HeldFile held(folder.folder(), RandomKey());
  CreateKeyLink(held);
  const File inode(held.plain_inode(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  const ShrunkFile shrunk = set_up(inode);
  inode.Sync();
  MarkShrunk(held, shrunk);
  return held;
}

// Copies the shrunk file `held`, with its content and attributes, and makes `names` refer to the copy. Returns the
// copy's key.
std::string Clone(const ShrunkFolder& folder, const HeldFile& held, const ShrunkFile& shrunk,
                  std::span<const Path> names) {
  const HeldFile clone = CreateShrunk(folder, [&](const File& inode) {
    CopyAttributes(held.empty_inode(), File(held.empty_inode(), O_PATH).Status(), inode.name());
    return shrunk;
  });
  for (const Path& name : names) ReplaceWithHardLink(clone, clone.link(), name, IdAt(name));
  return clone.key();
}

// Returns the shrunk file's saved metadata. Returns nullopt if the file is not shrunk, or if the metadata is damaged.
std::optional<ShrunkFile> ReadRecordIfIntact(const HeldFile& held) {
  return UnlessDamaged([&] { return held.Read(); }).value_or(std::nullopt);
}

}  // namespace

File OpenOwnForWriting(const Path& path) try { return {path, O_RDWR | O_NONBLOCK}; } catch (const Error& refusal) {
  if (refusal.details().system_code != EACCES) throw;
  const mode_t mode = File(path, O_PATH).Status().st_mode & ALLPERMS;
  if (chmod(path.c_str(), mode | S_IRUSR | S_IWUSR) != 0) throw;
  File file(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC), path);
  if (chmod(path.c_str(), mode) != 0 || file.descriptor() < 0) throw;
  return file;
}

void HoldInode(const HeldFile& held, FileId id, std::span<const Path> names) {
  CreateKeyLink(held);
  CreateHardLink(names.front(), held.plain_inode());
  if (IdAt(held.plain_inode()) != id) FailChangedMeanwhile(names.front().native());
  for (const Path& name : names) ReplaceWithHardLink(held, held.link(), name, id);
}

void MarkShrunk(const HeldFile& held, const ShrunkFile& shrunk) {
  held.WriteRecord(shrunk);
  disk::Rename(held.plain_inode(), held.empty_inode());
  disk::Sync(held.link().parent_path());
}

void Refill(const HeldFile& held, const ShrunkFile& shrunk, const Source& content, uint64_t size, Job& job) {
  if (size > disk::FreeBytes(held.empty_inode())) throw SystemError(content.name(), "decompress it", ENOSPC);
  const File file = OpenOwnForWriting(held.empty_inode());
  Resize(file, 0);
  try {
    if (size == shrunk.size) {
      WriteAndCompare(content, shrunk.sha256, file, job);
    } else if (size > 0) {
      job.Stream(*Slice(content.shared_from_this(), {0, size}), [&](ByteSpan bytes) { file.Write(bytes); });
    }
    const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, shrunk.modified};
    if (futimens(file.descriptor(), times.data()) != 0) throw SystemError(file.name(), "set its time");
    file.Sync();
  } catch (const std::exception&) {
    Resize(file, 0);
    throw;
  }
}

void MarkPlain(const HeldFile& held) {
  disk::Rename(held.empty_inode(), held.plain_inode());
  disk::Sync(held.link().parent_path());
  disk::RemoveFile(held.record());
}

void ReleaseInode(const HeldFile& held, std::span<const Path> names) {
  for (const Path& name : names) {
    if (HeldFile::KeyAt(name) == held.key()) ReplaceWithHardLink(held, held.plain_inode(), name, IdAt(name));
  }
  if (held.CountNames() == 0 && !LinkStatus(held.spare())) DeleteHeldFile(held);
}

// The inode is deleted before the metadata file. In the opposite order, a crash could leave an inode without metadata,
// which would be reported as damage.
void DeleteHeldFile(const HeldFile& held) {
  for (const Path& part : {held.empty_inode(), held.plain_inode(), held.record(), held.link()}) disk::RemoveFile(part);
}

HeldFile ReplaceLinkWithShrunkFile(const ShrunkFolder& folder, const Path& path, const Origin& origin,
                                   const Digest& sha256, uint64_t size) {
  HeldFile held = CreateShrunk(folder, [&](const File& inode) {
    origin.ApplyTo(inode);
    return ShrunkFile{sha256, size, origin.stamp.modified, inode.Status().st_ctim};
  });
  AddName(held, path);
  return held;
}

void AddName(const HeldFile& held, const Path& path) {
  const std::optional<FileId> link = IdAt(path);
  if (!Link::At(path)) FailChangedMeanwhile(path.native());
  ReplaceWithHardLink(held, held.link(), path, link);
}

HeldNames SeparateCopies(const ShrunkFolder& folder) {
  HeldNames found = folder.FindHeldNames();
  HeldNames separate{.is_complete = found.is_complete};
  for (const auto& [key, names] : found.by_key) {
    const HeldFile held(folder.folder(), key);
    std::map<std::optional<FileId>, std::vector<Path>> by_symlink;
    for (const Path& name : names) by_symlink[IdAt(name)].push_back(name);
    for (const auto& [symlink, group] : by_symlink) {
      const std::optional<ShrunkFile> shrunk = symlink == IdAt(held.link()) ? std::nullopt : ReadRecordIfIntact(held);
      std::string group_key = key;
      if (shrunk) group_key = Clone(folder, held, *shrunk, group);
      std::ranges::copy(group, std::back_inserter(separate.by_key[group_key]));
      if (shrunk && !LinkStatus(held.link())) CreateKeyLink(held);
    }
  }
  return separate;
}

void RecoverHeldFiles(const ShrunkFolder& folder, const Runtime& runtime) {
  disk::CreateFolders(folder.held(), S_IRWXU);
  const std::vector<HeldFile> files = folder.ListHeld();
  if (files.empty()) return;
  for (const HeldFile& held : files) ClearSpare(held, folder);
  HeldNames found = SeparateCopies(folder);
  for (const HeldFile& held : files) {
    std::vector<Path>& names = found.by_key[held.key()];
    const std::optional<ShrunkFile> shrunk = ReadRecordIfIntact(held);
    // The symlink `held.link()` is created before a shrunk file's other parts and deleted after them, so no crash can
    // leave it missing. If it is missing, the store was copied without its symlinks.
    if (shrunk && !LinkStatus(held.link())) {
      CreateKeyLink(held);
      names.emplace_back(folder.tree() / ("recovered-" + held.key()));
      CreateHardLink(held.link(), names.back());
      runtime.Warn("a shrunk file has lost its name, and is now " +
                   (folder.ReadSettings().path / names.back().filename()).native());
    }
    const std::optional<struct stat> empty = LinkStatus(held.empty_inode());
    if (names.empty() && held.CountNames() == 0) {
      if (found.is_complete) DeleteHeldFile(held);
    } else if (LinkStatus(held.plain_inode())) {
      ReleaseInode(held, names);
    } else if (shrunk && empty->st_nlink > 1 && !names.empty()) {
      // The store was copied with hard links (`cp -al`), so two stores share this inode. The other store may have
      // restored the file, which writes data into the shared inode. Give this store an inode of its own.
      Clone(folder, held, *shrunk, names);
      if (found.is_complete) DeleteHeldFile(held);
    } else if (shrunk && empty->st_nlink == 1 && empty->st_size > 0) {
      Resize(OpenOwnForWriting(held.empty_inode()), 0);
    }
  }
}

}  // namespace tensormount::store
