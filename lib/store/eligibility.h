#pragma once

#include "open/published.h"
#include "store/walk.h"

namespace tensormount::store {

inline constexpr std::string_view kBeingWritten = "it is being written";

// Why a file must stay as it is, whatever it holds.
std::optional<std::string> WhyNotNow(const FoundFile& file);

std::vector<PublishedHash> PublishedHashesOf(const FoundFile& file);

// Whether `now` is the same file with the same bytes, as far as its times can tell. A rename is no change.
bool HasSameBytes(const struct stat& before, const struct stat& now);
bool IsAsFound(const FoundFile& file);

}  // namespace tensormount::store
