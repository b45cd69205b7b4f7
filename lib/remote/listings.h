#pragma once

// Parses and caches folder listings from S3 and the Hub.

#include <map>

#include "base/once.h"
#include "remote/server_file.h"
#include "source/folder.h"

namespace tensormount::remote {

struct ListedEntry : FolderEntry {
  std::string content_id;  // The Hub's hash of the file: a Git object id or a Xet hash.
};
// Keyed by entry name.
using Listing = std::map<std::string, ListedEntry>;

// These add one page of the listing of `folder`, leaving out names that no file could have. They return false or
// nullopt if the text is not such a page. AddS3Page returns the next page's token, which is empty on the last page.
bool AddHubPage(std::string_view json, const std::string& folder, Listing& listing);
std::optional<std::string> AddS3Page(std::string_view xml, const std::string& folder, Listing& listing);

// The address that a Link header calls the next page, or nothing.
std::string NextPage(std::string_view link);

// The body of a successful answer.
Bytes FetchPage(const HttpClient& client, const Request& request, std::string* link = nullptr);

// Fetches each folder's listing once and keeps it. A refusal is remembered too. Thread-safe.
class Listings {
 public:
  explicit Listings(std::function<Listing(const std::string&)> fetch) : fetch_(std::move(fetch)) {}

  const Listing& Of(const std::string& folder) const;
  // Returns null unless the folder's listing has already been fetched.
  const Listing* Known(const std::string& folder) const;
  std::vector<FolderEntry> Entries(const std::string& folder) const;

 private:
  struct Outcome {
    Listing listing;
    std::exception_ptr refusal;
  };

  const std::function<Listing(const std::string&)> fetch_;
  mutable Mutex mutex_;
  mutable std::map<std::string, Once<Outcome>> outcomes_ GUARDED_BY(mutex_);
  mutable std::map<std::string, const Listing*> known_ GUARDED_BY(mutex_);
};

// Splits a path into its folder and last name, ignoring "." components and trailing slashes.
std::pair<std::string, std::string> PlaceInListing(const std::string& path);

}  // namespace tensormount::remote
