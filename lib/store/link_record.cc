#include "store/link_record.h"

#include "base/wording.h"
#include "open/store_json.h"

namespace tensormount::store {
namespace {

constexpr uint64_t kRecordVersion = 1;
constexpr std::array kOptionalPaths = {std::pair("alias", &Origin::alias),
                                       std::pair("mount_point", &Origin::mount_point),
                                       std::pair("hard_link_set", &Origin::hard_link_set)};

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

}  // namespace

LinkRecord LinkRecord::Read(const Path& path) {
  const Json json = ReadChecked(path, kRecordVersion);
  LinkRecord record{json.at("size"), json.at("rebuilt")};
  for (const Json& origin : json.at("origins")) record.origins.push_back(OriginIn(origin));
  if (record.origins.empty())
    throw Error(kCorrupt, path.native(), "this record is empty", {"run ", Term::kStoreCheckCommand});
  return record;
}

LinkRecord LinkRecord::Rebuild(const pack::Manifest::File& file) {
  const Stamp stamp = file.stamp.value_or(Stamp{.permissions = S_IRUSR | S_IWUSR});
  return {file.chunks.size(), true, {{file.origin, file.path, stamp, stamp.modified}}};
}

void LinkRecord::Write(const Path& path) const {
  Json json = {{"size", size}, {"rebuilt", is_rebuilt}, {"origins", Json::array()}};
  for (const Origin& origin : origins) json["origins"].push_back(OriginAsJson(origin));
  WriteChecked(path, kRecordVersion, json);
}

const Origin* LinkRecord::Find(const Path& path) const {
  const auto newest =
      std::find_if(origins.rbegin(), origins.rend(), [&](const Origin& one) { return one.path == path; });
  return newest == origins.rend() ? nullptr : &*newest;
}

std::optional<Origin> LinkRecord::OriginOfAny(const std::string& name) const {
  std::optional<Origin> common;
  for (const Origin& origin : origins) {
    if (origin.name != name) continue;
    if (!common) common = origin;
    common->LimitTo(origin);
  }
  return common || !is_rebuilt ? common : origins.front();
}

}  // namespace tensormount::store
