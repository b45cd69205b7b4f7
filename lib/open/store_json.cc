#include "open/store_json.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "base/error.h"
#include "base/hash.h"
#include "output/disk.h"

namespace tensormount::store {
namespace {

constexpr std::string_view kRecoverRecord =
    "copy it from a backup of the store, or follow \"A damaged record in the store\" in docs/troubleshooting.md";

std::string ChecksumOf(const Json& json) { return fmt::format("{:08x}", Crc32(AsBytes(OneLine(json)))); }

[[noreturn]] void FailRecord(const Path& path) {
  throw Error(kCorrupt, path.native(), "this record is damaged", kRecoverRecord);
}

}  // namespace

void FailLostRecord(ErrorKind kind, const Path& path) {
  throw Error(kind, path.native(), "this record is lost", kRecoverRecord);
}

Json BytesAsJson(const std::string& bytes) {
  const bool is_plain = std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; });
  return is_plain ? Json(bytes) : Json{{"hex", Hex(AsBytes(bytes))}};
}

std::string BytesIn(const Json& json) {
  return json.is_string() ? json.get<std::string>() : FromHex(json.at("hex").get<std::string>()).value_or("");
}

Json ReadChecked(const Path& path, uint64_t version) try {
  const File file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  Json json = Json::parse(file.Read({0, static_cast<uint64_t>(file.Status().st_size)}).text());
  if (const uint64_t found = json.at("version"); found > version) {
    throw Error(kUnsupported, path.native(),
                fmt::format("this record has version {}, and this release reads up to version {}", found, version),
                "update tensormount");
  }
  const std::string checksum = json.at("crc32");
  json.erase("crc32");
  if (checksum != ChecksumOf(json)) FailRecord(path);
  return json;
} catch (const Json::exception&) {
  FailRecord(path);
} catch (const Error& failure) {
  failure.RethrowUnless({kAbsent});
  FailLostRecord(kAbsent, path);
}

void WriteChecked(const Path& path, uint64_t version, const Json& fields) {
  Json json = {{"version", version}};
  json.update(fields);
  const std::string checksum = ChecksumOf(json);
  json["crc32"] = checksum;
  File file(path.parent_path() / ".unfinished", O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  file.Write(AsBytes(OneLine(json) + "\n"));
  file.Sync();
  file.Close();
  disk::Rename(file.name(), path);
  disk::Sync(path.parent_path());
}

}  // namespace tensormount::store
