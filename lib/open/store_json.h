#pragma once

// The small files that a store keeps beside its packs: one line of JSON, with a version and a checksum.

#include "base/file.h"
#include "base/json.h"

namespace tensormount::store {

// A path may hold any bytes but a JSON string may not, so anything but printable ASCII is stored as hex.
Json BytesAsJson(const std::string& bytes);
std::string BytesIn(const Json& json);

inline Json TimeAsJson(timespec time) { return {time.tv_sec, time.tv_nsec}; }
inline timespec TimeIn(const Json& json) { return {json.at(0), json.at(1)}; }

// Throws kCorrupt if the file is damaged, or kUnsupported if its version is newer than `version`.
Json ReadChecked(const Path& path, uint64_t version);
// Replaces the file by an atomic rename, and syncs both the file and its directory.
void WriteChecked(const Path& path, uint64_t version, const Json& fields);

}  // namespace tensormount::store
