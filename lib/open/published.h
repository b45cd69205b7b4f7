#pragma once

// The hashes that downloaders leave beside a file. They detect damage, not tampering.

#include <optional>
#include <string>

#include "source/folder.h"
#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount {

// A Hugging Face cache may have a folder of blobs that its repositories share. A file with this name marks that folder.
inline constexpr const char* kSharedBlobsMark = ".huggingface-shared-blobs";

struct PublishedHash {
  std::string hex;
  // Where the hash was found. It completes the message "it does not have the SHA-256 in ...".
  std::string place;

  // The Hub identifies small files by their Git SHA-1, and large ones by SHA-256.
  bool is_sha256() const { return hex.size() == 2 * sizeof(Digest); }
  std::string_view algorithm() const { return is_sha256() ? "SHA-256" : "Git SHA-1"; }

  // Reads `file`, and throws kCorrupt unless it has this hash.
  void Check(const Source& file, Job& job, unsigned threads = 1) const;
  // Like the overload above, for a file whose SHA-256 the caller has already computed. `file` is read only if `hex` is
  // a Git SHA-1.
  void Check(const Source& file, const Digest& sha256, Job& job) const;
};

// Returns the hash that the folder's listing gave for this file, if any. Files on the Hugging Face Hub and the layers
// of an Ollama model have such a hash.
std::optional<PublishedHash> HashInListing(const FolderEntry& entry);
// The hash that a downloader left for a local file. Follows symlinks, and returns the first hash found on the way.
std::optional<PublishedHash> FindPublishedHash(const Path& path);

// Returns the hash that a command should verify when it copies the whole file. Tries HashInListing, and then
// FindPublishedHash. Returns nullopt if the user has turned the check off.
std::optional<PublishedHash> HashToCheck(const FolderEntry& file, const Runtime& runtime);

// The Hugging Face cache that holds `path` among its snapshots or blobs, if any.
std::optional<Path> HubCacheOf(const Path& path);

}  // namespace tensormount
