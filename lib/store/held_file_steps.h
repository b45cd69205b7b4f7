#pragma once

// The steps that turn a plain file into a shrunk file, and back.
//
// A shrunk file's inode is "held" outside the tree, and each of its names is a placeholder symlink (see HeldFile).
// Every name of the file gives its full content at all times, even if a step is interrupted. The caller must hold the
// folder's lock. All paths are under the folder's tree().

#include "source/stream.h"
#include "store/origin.h"
#include "store/shrunk_folder.h"

namespace tensormount::store {

// Opens a file for writing even if its mode forbids that, by changing the mode for a moment, as its owner may.
File OpenOwnForWriting(const Path& path);

// Links the inode of the plain file `id` into held/, and replaces each of `names` with the placeholder symlink.
void HoldInode(const HeldFile& held, FileId id, std::span<const Path> names);
// Writes the record and commits the change: from now on the file's content comes from its pack.
void MarkShrunk(const HeldFile& held, const ShrunkFile& shrunk);

// Writes the first `size` bytes of `content` into the emptied inode, and syncs them. The file stays shrunk until
// MarkPlain.
void Refill(const HeldFile& held, const ShrunkFile& shrunk, const Source& content, uint64_t size, Job& job);
// Commits the change back: from now on the file's content comes from the inode that Refill has filled.
void MarkPlain(const HeldFile& held);
// Undoes HoldInode for `names`. The inode stays held if the file has any other names.
void ReleaseInode(const HeldFile& held, std::span<const Path> names);

// Deletes the held inode, its record and its symlink. The file must have no names left in the tree.
void DeleteHeldFile(const HeldFile& held);

// Replaces the legacy symlink at `path` with a shrunk file that uses the same pack.
HeldFile ReplaceLinkWithShrunkFile(const ShrunkFolder& folder, const Path& path, const Origin& origin,
                                   const Digest& sha256, uint64_t size);
// Replaces the legacy symlink at `path` with a hard link to the shrunk file `held`.
void AddName(const HeldFile& held, const Path& path);

// Turns each copied placeholder symlink into a shrunk file of its own, and returns the names of all held files
// afterwards. Names are counted by the placeholder's link count, which misses copies, such as those made by copying the
// store without preserving hard links.
HeldNames SeparateCopies(const ShrunkFolder& folder);

// Finishes or undoes the steps that a killed process left half done, and stops a copy of the store from sharing inodes
// with its original.
void RecoverHeldFiles(const ShrunkFolder& folder, const Runtime& runtime);

}  // namespace tensormount::store
