#pragma once

#include <functional>

#include "open/store_link.h"
#include "source/stream.h"
#include "store/origin.h"

// Turns a link into a file. At every moment its name leads to all of its bytes.
namespace tensormount::store {

// `write` fills the new file.
void PutFile(const Path& path, const Link& link, const Origin& origin, const std::function<void(const File&)>& write);
// False if the filesystem cannot do that.
bool PutHardLink(const Path& path, const Link& link, const Path& existing);

// Whether it has the name of something that those leave when they are killed.
bool IsLeftover(const Path& path);
// Those that are there of one file.
std::vector<Path> LeftoversOf(const Path& path);
// Removes it, or if it is a file that was moved aside puts it back. False if it has to stay.
bool ClearLeftover(const Path& leftover, Job& job);

}  // namespace tensormount::store
