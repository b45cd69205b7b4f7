#include "store/record.h"

#include <fmt/core.h>

#include "base/json.h"
#include "base/wording.h"

namespace tensormount::store {
namespace {

constexpr uint64_t kRecordVersion = 1;
constexpr std::array kOptionalPaths = {std::pair("alias", &Origin::alias),
                                       std::pair("mount_point", &Origin::mount_point),
                                       std::pair("hard_link_set", &Origin::hard_link_set)};

// A path is any bytes, and JSON is not.
Json BytesAsJson(const std::string& bytes) {
  const bool is_plain = std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; });
  return is_plain ? Json(bytes) : Json{{"hex", Hex(AsBytes(bytes))}};
}

std::string BytesIn(const Json& json) {
  return json.is_string() ? json.get<std::string>() : FromHex(json.at("hex").get<std::string>()).value_or("");
}

Json TimeAsJson(timespec time) { return {time.tv_sec, time.tv_nsec}; }
timespec TimeIn(const Json& json) { return {json.at(0), json.at(1)}; }

Json OriginAsJson(const Origin& origin) {
  Json json = {{"path", BytesAsJson(origin.path)},
               {"name", BytesAsJson(origin.name)},
               {"mode", origin.stamp.permissions},
               {"modified", TimeAsJson(origin.stamp.modified)},
               {"accessed", TimeAsJson(origin.accessed)}};
  if (origin.group) json["group"] = *origin.group;
  for (const auto& [key, path] : kOptionalPaths) {
    if (!(origin.*path).empty()) json[key] = BytesAsJson(origin.*path);
  }
  for (const auto& [key, value] : origin.extended_attributes) {
    json["extended_attributes"].push_back(Json::array({BytesAsJson(key), BytesAsJson(value)}));
  }
  return json;
}

Origin OriginIn(const Json& json) {
  Origin origin{BytesIn(json.at("path")),
                BytesIn(json.at("name")),
                {TimeIn(json.at("modified")), json.at("mode").get<mode_t>() & ACCESSPERMS},
                TimeIn(json.at("accessed"))};
  if (json.contains("group")) origin.group = json.at("group").get<gid_t>();
  for (const auto& [key, path] : kOptionalPaths) origin.*path = BytesIn(json.value(key, Json("")));
  for (const Json& pair : json.value("extended_attributes", Json::array())) {
    origin.extended_attributes[BytesIn(pair.at(0))] = BytesIn(pair.at(1));
  }
  return origin;
}

std::string ChecksumOf(const Json& json) { return fmt::format("{:08x}", Crc32(AsBytes(OneLine(json)))); }

[[noreturn]] void FailRecord(const std::string& name) {
  throw Error(kCorrupt, name, "this record is damaged",
              {"", Term::kStoreCheckCommand, " makes it again from its pack"});
}

}  // namespace

Record Record::Parse(std::string_view text, const std::string& name) try {
  Json json = Json::parse(text);
  if (const uint64_t version = json.at("version"); version > kRecordVersion) {
    throw Error(
        kUnsupported, name,
        fmt::format("this record has version {}, and this release reads up to version {}", version, kRecordVersion),
        "update tensormount");
  }
  const std::string checksum = json.at("crc32");
  json.erase("crc32");
  if (checksum != ChecksumOf(json) || json.at("origins").empty()) FailRecord(name);
  Record record{json.at("size"), json.at("rebuilt")};
  for (const Json& origin : json.at("origins")) record.origins.push_back(OriginIn(origin));
  return record;
} catch (const Json::exception&) {
  FailRecord(name);
}

Record Record::Rebuild(const pack::Manifest::File& file) {
  const Stamp stamp = file.stamp.value_or(Stamp{.permissions = S_IRUSR | S_IWUSR});
  return {file.chunks.size(), true, {{file.origin, file.path, stamp, stamp.modified}}};
}

std::string Record::Serialise() const {
  Json json = {{"version", kRecordVersion}, {"size", size}, {"rebuilt", is_rebuilt}, {"origins", Json::array()}};
  for (const Origin& origin : origins) json["origins"].push_back(OriginAsJson(origin));
  const std::string checksum = ChecksumOf(json);
  json["crc32"] = checksum;
  return OneLine(json) + "\n";
}

void Record::Add(Origin origin) {
  std::erase_if(origins, [&](const Origin& old) { return old.path == origin.path && old.name == origin.name; });
  origins.push_back(std::move(origin));
}

const Origin* Record::Find(const Path& path) const {
  const auto newest =
      std::find_if(origins.rbegin(), origins.rend(), [&](const Origin& one) { return one.path == path; });
  return newest == origins.rend() ? nullptr : &*newest;
}

std::optional<Origin> Record::OriginOfAny(const std::string& name) const {
  std::optional<Origin> common;
  for (const Origin& origin : origins) {
    if (origin.name != name) continue;
    if (!common) common = origin;
    common->LimitTo(origin);
  }
  return common || !is_rebuilt ? common : origins.front();
}

}  // namespace tensormount::store
