#pragma once

// A CheckpointManager's folder has a subfolder for each step, and a step has one for each item that was saved.

#include <optional>

#include "source/folder.h"

namespace tensormount::orbax {

inline constexpr const char* kTreeMetadata = "_METADATA";

// Whether Orbax saved a step, or a standalone tree, in this folder.
bool IsStep(const Folder& folder);

// Throws for the missing file `name`.
[[noreturn]] void FailIncomplete(const Folder& folder, const std::string& name);

// Throws if the name or the metadata of a step or an item shows that its save did not finish.
void RequireFinished(const Folder& folder);

// Throws if `folder` is a step that is unfinished, or that lacks a tree which its metadata lists.
void RequireWholeStep(const Folder& folder);

// The subfolder (item) that holds the weights, if `step` is a step and the choice is unambiguous. Throws if the step is
// unfinished, or if that item is missing.
std::optional<std::string> FindWeightsItem(const Folder& step);

// The finished step with the highest number, if `folder` has any. Throws if a later one has lost its metadata.
std::optional<std::string> FindLatestStep(const Folder& folder);

// Throws if `run` has steps, and one of them has lost its metadata.
void RequireNoLostStep(const Folder& run);

}  // namespace tensormount::orbax
