#pragma once

// Finds a model by name in the local Hugging Face cache.

#include <optional>
#include <string>

#include "source/folder.h"

namespace tensormount {

// ORG/NAME[@REVISION], as a SOURCE may name a model in the local Hugging Face cache.
struct HubName {
  // Returns nullopt if `source` has any other form.
  static std::optional<HubName> Parse(const std::string& source);

  // The repository's folder in the cache, whether or not it exists.
  Path CacheFolder() const;
  // The snapshot of `revision`, which is a branch, a tag or a commit, within that folder. Throws if it has none.
  FolderPtr SnapshotIn(const Folder& cache_folder) const;
  // The error for a model that has not been downloaded.
  Error NotInCache() const;

  std::string repository;
  std::string revision;  // Empty for the default revision.
};

// The name of a repository's folder in a cache: models--ORG--NAME.
std::string HubFolderName(const std::string& repository);
// The commit that a cached repository's refs/`reference` names.
std::string ReadHubReference(const Folder& cache_folder, const std::string& reference);

}  // namespace tensormount
