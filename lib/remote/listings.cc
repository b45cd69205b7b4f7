#include "remote/listings.h"

#include <simdjson.h>

#include <climits>
#include <pugixml.hpp>

namespace tensormount::remote {
namespace {

// Adds an entry to `listing`, unless its name cannot be a file name. An object store's key may be any string, such as
// "a/../b", or "folder/" to mark a folder.
void AddEntry(std::string_view path, const std::string& folder, ListedEntry entry, Listing& listing) {
  const std::string prefix = folder.empty() ? "" : folder + "/";
  if (!path.starts_with(prefix) || entry.size > kMaxSize) return;
  if (entry.is_folder && path.size() > prefix.size() && path.ends_with('/')) path.remove_suffix(1);
  const std::string name(path.substr(prefix.size()));
  entry.name = name;
  if (name.empty() || !IsContainedPath(name) || name == "." || name.find('/') != std::string::npos ||
      name.size() > NAME_MAX)
    return;
  ListedEntry& kept = listing.try_emplace(name, entry).first->second;
  if (kept.is_folder == entry.is_folder) return;
  // The name is both a folder and a file. Allow that if the file is empty, since some tools mark folders this way.
  if ((kept.is_folder ? entry : kept).size > 0)
    throw Error(kRefused, path, "it names both a file and a folder", "rename one of them");
  kept.is_folder = true;
}

}  // namespace

bool AddHubPage(std::string_view json, const std::string& folder, Listing& listing) {
  simdjson::dom::parser parser;
  simdjson::dom::array items;
  if (parser.parse(simdjson::padded_string(json)).get(items) != simdjson::SUCCESS) return false;
  const auto text = [](const simdjson::simdjson_result<simdjson::dom::element>& field) {
    std::string_view value;
    return field.get(value) == simdjson::SUCCESS ? std::string(value) : "";
  };
  for (const simdjson::dom::element item : items) {
    ListedEntry entry;
    entry.is_folder = text(item["type"]) == "directory";
    if (!entry.is_folder && item["size"].get(entry.size) != simdjson::SUCCESS) return false;
    entry.sha256 = ParseDigest(text(item["lfs"]["oid"]));
    entry.content_id = text(item["oid"]).empty() ? text(item["xetHash"]) : text(item["oid"]);
    AddEntry(text(item["path"]), folder, std::move(entry), listing);
  }
  return true;
}

std::optional<std::string> AddS3Page(std::string_view xml, const std::string& folder, Listing& listing) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
  const pugi::xml_node page = document.child("ListBucketResult");
  if (!page) return std::nullopt;
  for (const pugi::xml_node file : page.children("Contents"))
    AddEntry(file.child_value("Key"), folder, {{.size = file.child("Size").text().as_ullong()}}, listing);
  for (const pugi::xml_node subfolder : page.children("CommonPrefixes"))
    AddEntry(subfolder.child_value("Prefix"), folder, {{.is_folder = true}}, listing);
  if (!page.child("IsTruncated").text().as_bool()) return "";
  const std::string token = page.child_value("NextContinuationToken");
  return token.empty() ? std::nullopt : std::optional(token);
}

std::string NextPage(std::string_view link) {
  const size_t relation = std::min(link.find("rel=\"next\""), link.find("rel=next"));
  const size_t start = relation == std::string_view::npos ? relation : link.rfind('<', relation);
  return start == std::string_view::npos ? "" : std::string(link.substr(start + 1, link.find('>', start) - start - 1));
}

Bytes FetchPage(const HttpClient& client, const Request& request, std::string* link) {
  const Response response = client.Get(request);
  client.RequireSuccess(request, response);
  if (response.is_too_long)
    throw Error(kUnsupported, request.name, "its listing is longer than 64 MiB", "name one of its files");
  if (link != nullptr) *link = response.Header("link");
  return response.body;
}

const Listing& Listings::Of(const std::string& folder) const {
  const auto [parent, last] = PlaceInListing(folder);
  const std::string path = JoinPath(parent, last);
  const auto slot = [&]() -> const Once<Outcome>& {
    const Lock lock(mutex_);
    return outcomes_[path];
  };
  const Outcome& outcome = slot().Get([&] {
    try {
      return Outcome{fetch_(path)};
    } catch (const Error& failure) {
      failure.RethrowUnless(kRefused);
      return Outcome{.refusal = std::current_exception()};
    }
  });
  if (outcome.refusal) std::rethrow_exception(outcome.refusal);
  const Lock lock(mutex_);
  known_[path] = &outcome.listing;
  return outcome.listing;
}

const Listing* Listings::Known(const std::string& folder) const {
  const Lock lock(mutex_);
  return known_.contains(folder) ? known_.at(folder) : nullptr;
}

std::vector<FolderEntry> Listings::Entries(const std::string& folder) const {
  std::vector<FolderEntry> entries;
  for (const auto& [name, entry] : Of(folder)) entries.push_back(static_cast<const FolderEntry&>(entry));
  return entries;
}

std::pair<std::string, std::string> PlaceInListing(const std::string& path) {
  std::string plain = "/" + path + "/";
  for (size_t at = plain.find("/./"); at != std::string::npos; at = plain.find("/./")) plain.erase(at, 2);
  plain = plain.substr(1, plain.find_last_not_of('/'));
  const size_t slash = plain.rfind('/');
  return {slash == std::string::npos ? "" : plain.substr(0, slash), plain.substr(slash + 1)};
}

}  // namespace tensormount::remote
