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
// Undoes HoldInode for `names`: replaces the placeholder symlink at each of those paths with a hard link to the file's
// real inode. The inode stays in the store's held/ directory too, until the file has no placeholders left.
void ReleaseInode(const HeldFile& held, std::span<const Path> names);

// Deletes the file's inode, metadata and placeholder symlink from the store's held/ directory. No path in the shrunk
// folder may still refer to the file.
void DeleteHeldFile(const HeldFile& held);

// `path` is a symlink that an earlier release left in place of a compressed file. Replaces the symlink with a shrunk
// file that uses the same pack.
HeldFile ReplaceLinkWithShrunkFile(const ShrunkFolder& folder, const Path& path, const Origin& origin,
                                   const Digest& sha256, uint64_t size);
// Like ReplaceLinkWithShrunkFile, but makes `path` another name (hard link) of the existing shrunk file `held`.
void AddName(const HeldFile& held, const Path& path);

// In the store, all paths of one shrunk file must be hard links to a single placeholder symlink, because that symlink's
// link count is used to count the paths. Copying the store without preserving hard links, for example, breaks this
// rule. This function finds each separate copy of a placeholder, and turns the copy into a new shrunk file with the
// same content. Returns the paths of all placeholders afterwards.
HeldNames SeparateCopies(const ShrunkFolder& folder);

// If a process was killed while shrinking or restoring a file, finishes or undoes that work. Also handles a store that
// was copied with hard links (`cp -al`): each shrunk file gets a new inode, so that the two stores share none.
void RecoverHeldFiles(const ShrunkFolder& folder, const Runtime& runtime);

}  // namespace tensormount::store
