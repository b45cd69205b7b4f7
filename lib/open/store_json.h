#pragma once

#include "base/file.h"
#include "base/json.h"

// The small files that a store keeps beside its packs: one line of JSON, with a version and a checksum.
namespace tensormount::store {

// A path is any bytes, and JSON is not.
Json BytesAsJson(const std::string& bytes);
std::string BytesIn(const Json& json);

inline Json TimeAsJson(timespec time) { return {time.tv_sec, time.tv_nsec}; }
inline timespec TimeIn(const Json& json) { return {json.at(0), json.at(1)}; }

// Throws kCorrupt, or kUnsupported if its version is over `version`.
Json ReadChecked(const Path& path, uint64_t version);
// All or nothing, and synced with its folder.
void WriteChecked(const Path& path, uint64_t version, const Json& fields);

}  // namespace tensormount::store
