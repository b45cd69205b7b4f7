#pragma once

#include "source/stream.h"
#include "store/origin.h"
#include "store/shrunk_folder.h"

// The steps between a plain file and a shrunk one. After each of them, and in the middle of any, every name of the file
// leads to all of its bytes. They need the folder's lock. Paths are in its tree.
namespace tensormount::store {

// Opens a file for writing even if its mode says not to, as its owner could.
File OpenOwnForWriting(const Path& path);

// Puts the symlink in the place of each name of the plain file `id`, whose inode it holds aside.
void Hold(const HeldFile& held, FileId id, std::span<const Path> names);
// From here on, its bytes are those of the pack.
void MarkShrunk(const HeldFile& held, const ShrunkFile& shrunk);

// Writes the first `size` bytes of `content` into the empty inode, and syncs them. It is still shrunk after that.
void Refill(const HeldFile& held, const ShrunkFile& shrunk, const Source& content, uint64_t size, Job& job);
void MarkPlain(const HeldFile& held);
// Undoes Hold. It stays held if it has other names than these.
void Release(const HeldFile& held, std::span<const Path> names);

// For one that has no names left.
void Drop(const HeldFile& held);

// Makes a shrunk file in the place of a link, with no recoding.
HeldFile HoldInPlaceOfLink(const ShrunkFolder& folder, const Path& path, const Origin& origin, const Digest& sha256,
                           uint64_t size);
// The same for a link that was another name of that file.
void AddName(const HeldFile& held, const Path& path);

// A symlink that has been copied, as by a copy of the store that keeps no hard links, is counted by nothing. This makes
// each a shrunk file of its own. It returns the names as they are then.
HeldNames SeparateCopies(const ShrunkFolder& folder);

// Finishes or undoes what a kill has left, and makes a copy of the store independent of its original.
void TidyHeldFiles(const ShrunkFolder& folder, const Runtime& runtime);

}  // namespace tensormount::store
