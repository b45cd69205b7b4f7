#pragma once

#include <functional>

#include "open/store_link.h"
#include "source/stream.h"
#include "store/origin.h"

// Turns a file into a link, and back. At every moment its name leads to all of its bytes, and whatever somebody else
// puts there meanwhile stays. The folder keeps its time, by which trainers tell the newest checkpoint.
namespace tensormount::store {

[[noreturn]] void FailChangedMeanwhile(std::string_view file);

// Throws where the filesystem has no symlinks, or no room for one.
void RequireLinksPossible(const Path& path);

// `is_expected` is asked of what is at `path` before, and again once that has been moved aside.
void PutLink(const Path& path, const Link& link, const Origin& origin,
             const std::function<bool(const Path&)>& is_expected);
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
