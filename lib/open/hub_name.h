#pragma once

// Finds a model by name in the local Hugging Face cache.

#include <optional>
#include <string>

#include "source/folder.h"

namespace tensormount {

// A name of the form ORG/NAME[@REVISION], which the user may give instead of a path to open a model in the local
// Hugging Face cache.
struct HubName {
  // Returns nullopt if `source` does not have the form ORG/NAME[@REVISION].
  static std::optional<HubName> Parse(const std::string& source);

  // The repository's folder in the cache, whether or not it exists.
  Path CacheFolder() const;
  // Returns the snapshot of `revision` (a branch, tag or commit) in `cache_folder`, the repository's folder in the
  // cache. Throws if there is no such snapshot.
  FolderPtr SnapshotIn(const Folder& cache_folder) const;
  // The error for a model that has not been downloaded.
  Error NotInCache() const;

  std::string repository;
  std::string revision;  // Empty for the default revision.
};

// The name of a repository's folder in a cache: models--ORG--NAME.
std::string HubFolderName(const std::string& repository);
// Returns the commit hash that `reference`, a branch or tag, points to in a cached repository's refs/ folder.
std::string ReadHubReference(const Folder& cache_folder, const std::string& reference);

}  // namespace tensormount
