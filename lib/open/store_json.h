#pragma once

// The small files that a store keeps beside its packs: one line of JSON, with a version and a checksum.

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"

namespace tensormount::store {

// Throws the error for a missing record, with advice on how to recover it.
[[noreturn]] void FailLostRecord(ErrorKind kind, const Path& path);

// Encodes a byte string, such as a path, as JSON. A JSON string cannot hold arbitrary bytes, so a value with anything
// other than printable ASCII is written as {"hex": DIGITS}.
Json BytesAsJson(const std::string& bytes);
std::string BytesIn(const Json& json);

inline Json TimeAsJson(timespec time) { return {time.tv_sec, time.tv_nsec}; }
inline timespec TimeIn(const Json& json) { return {json.at(0), json.at(1)}; }

// Reads one of the store's JSON files and verifies its checksum. Throws kCorrupt if the file is damaged, or
// kUnsupported if the file's version is newer than `version`.
Json ReadChecked(const Path& path, uint64_t version);
// Writes `fields` to `path`, with a version and a checksum. Replaces the file by an atomic rename, and syncs both the
// file and its directory.
void WriteChecked(const Path& path, uint64_t version, const Json& fields);

}  // namespace tensormount::store
