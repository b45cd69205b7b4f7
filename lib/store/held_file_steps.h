#pragma once

// The steps that turn an ordinary file into a shrunk file, and back.
//
// A shrunk file's inode is kept in the store's held/ directory, outside the folder's directory tree. In the tree, each
// of the file's names is a placeholder symlink (see HeldFile). Even if a step is interrupted, the file's full content
// stays readable under every name. The caller must hold the folder's lock. All paths are under ShrunkFolder::tree().

#include "source/stream.h"
#include "store/origin.h"
#include "store/shrunk_folder.h"

namespace tensormount::store {

// Opens a file for writing even if its mode forbids that. The caller owns the file, and so may change the mode briefly.
File OpenOwnForWriting(const Path& path);

// The first step of shrinking the file `id`. Hard-links its inode into the store's held/ directory, and replaces each
// of `names` with a placeholder symlink.
void HoldInode(const HeldFile& held, FileId id, std::span<const Path> names);
// Saves `shrunk` as the file's metadata, and commits the shrinking: from now on the file's content comes from its pack.
void MarkShrunk(const HeldFile& held, const ShrunkFile& shrunk);

// Writes the first `size` bytes of `content` into the shrunk file's original inode, which shrinking had truncated, and
// syncs them. The file still counts as shrunk until MarkPlain is called.
void Refill(const HeldFile& held, const ShrunkFile& shrunk, const Source& content, uint64_t size, Job& job);
// Makes the file an ordinary file again: from now on its content comes from the inode that Refill has filled.
void MarkPlain(const HeldFile& held);
// Undoes HoldInode for `names`, by replacing each placeholder symlink with a hard link to the file's inode. If the file
// has other names too, the inode also stays in held/.
void ReleaseInode(const HeldFile& held, std::span<const Path> names);

// Deletes everything that the store's held/ directory has for this file: its inode, metadata and placeholder symlink.
// The file must have no names left in the shrunk folder.
void DeleteHeldFile(const HeldFile& held);

// `path` is a symlink that an earlier release left in place of a compressed file. Replaces the symlink with a shrunk
// file that uses the same pack.
HeldFile ReplaceLinkWithShrunkFile(const ShrunkFolder& folder, const Path& path, const Origin& origin,
                                   const Digest& sha256, uint64_t size);
// Like ReplaceLinkWithShrunkFile, but makes `path` another name (hard link) of the existing shrunk file `held`.
void AddName(const HeldFile& held, const Path& path);

// Finds placeholder symlinks that have been copied, and gives each copy a shrunk file of its own. Returns the paths of
// all placeholders afterwards. A shrunk file's names are counted by its placeholder's link count, so a copy would go
// uncounted. Copies arise when, for example, the store is copied without preserving hard links.
HeldNames SeparateCopies(const ShrunkFolder& folder);

// Finishes or undoes any shrinking or restoring of a file that a killed process left half done. Also, if the store was
// copied with hard links, gives its shrunk files new inodes that the other store does not share.
void RecoverHeldFiles(const ShrunkFolder& folder, const Runtime& runtime);

}  // namespace tensormount::store
