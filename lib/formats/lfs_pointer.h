#pragma once

// Recognises the small text files that Git LFS leaves in place of files that it has not downloaded.

#include <string>
#include <string_view>

#include "source/source.h"

namespace tensormount {

bool IsLfsPointer(std::string_view head);
inline constexpr std::string_view kLfsCause = "this is a Git LFS pointer, and the model itself was never downloaded";
inline constexpr std::string_view kLfsRemedy = "run `git lfs pull` in its repository";
// The text of a Git LFS pointer file, or an empty string for any other file.
std::string ReadLfsPointer(const Source& file);
void RequireNoLfsPointer(const Source& file);

}  // namespace tensormount
