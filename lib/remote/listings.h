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

// These parse one page of the server's listing of `folder`, and add its entries to `listing`. Entries with invalid file
// names are skipped. If the text is not a listing, AddHubPage returns false and AddS3Page returns nullopt. On success,
// AddS3Page returns the next page's continuation token, or an empty string after the last page.
bool AddHubPage(std::string_view json, const std::string& folder, Listing& listing);
std::optional<std::string> AddS3Page(std::string_view xml, const std::string& folder, Listing& listing);

// Returns the rel="next" URL in an HTTP Link header, or an empty string if there is none.
std::string NextPage(std::string_view link);

// Fetches one page of a listing, and throws unless the request succeeds. `link` receives the response's Link header.
Bytes FetchPage(const HttpClient& client, const Request& request, std::string* link = nullptr);

// Fetches each folder's listing once and caches it. If the server denies access, later calls rethrow that error without
// asking again. Thread-safe.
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
