#pragma once

#include "base/file.h"
#include "cache/key.h"

// How far a local file's inode and times can be trusted to stand for its bytes.
namespace tensormount {

// Equal only for equal bytes. It lasts across mounts and boots only where the filesystem's times can bear that.
Key IdentityOf(const File& file, const struct stat& status, const Path& path);

// Whether somebody may write to it through a mapping, which need not change its times.
bool MayChangeUnseen(const File& file);

}  // namespace tensormount
