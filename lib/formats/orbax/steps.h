#pragma once

// Navigates the folders that Orbax's CheckpointManager writes. A training run has a subfolder for each saved step. A
// step has a subfolder for each thing that was saved, such as params or opt_state. Orbax calls these items.

#include <optional>

#include "source/folder.h"

namespace tensormount::orbax {

inline constexpr const char* kTreeMetadata = "_METADATA";

// Whether `folder` is an Orbax checkpoint: either one step of a training run, or a single saved pytree.
bool IsStep(const Folder& folder);

// Throws an error which says that the checkpoint is incomplete, because `folder` lacks the file `name`.
[[noreturn]] void FailIncomplete(const Folder& folder, const std::string& name);

// Throws if Orbax did not finish saving `folder`. The signs are a temporary folder name, or metadata with no commit.
void RequireFinished(const Folder& folder);

// Throws if the training step in `folder` was not saved completely, or lacks a pytree that the step's metadata lists.
// Does nothing if `folder` is not an Orbax step.
void RequireWholeStep(const Folder& folder);

// Returns the subfolder of a saved training step that holds the weights. Returns nullopt if `step` is not an Orbax
// step, or the choice is ambiguous. Throws if the save did not finish, or if the chosen subfolder is missing.
std::optional<std::string> FindWeightsItem(const Folder& step);

// Returns the subfolder of the highest-numbered training step whose save finished, if any. Throws if a step with a
// higher number has lost its metadata files.
std::optional<std::string> FindLatestStep(const Folder& folder);

// If `run` holds Orbax training steps, throws if any of them has lost its metadata files.
void RequireNoLostStep(const Folder& run);

}  // namespace tensormount::orbax
