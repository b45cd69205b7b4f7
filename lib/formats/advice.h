#pragma once

// Improves the error for a model whose file is a Git LFS pointer, or was split into pieces.

#include "source/folder.h"

namespace tensormount {

// Call this from a catch block. Throws a more helpful error if `failure` concerns a file of `folder` that is an LFS
// pointer or was split into pieces. Otherwise returns.
void ThrowAdviceOn(const Error& failure, const Folder& folder);

}  // namespace tensormount
