#pragma once

// The hashes that downloaders leave beside a file. They detect damage, not tampering.

#include <optional>
#include <string>

#include "source/folder.h"
#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount {

// The file that marks the blobs which a Hub cache's repositories share.
inline constexpr const char* kSharedBlobsMark = ".huggingface-shared-blobs";

struct PublishedHash {
  std::string hex;
  std::string place;  // Completes "the hash in ...".

  // The Hub identifies small files by their Git SHA-1, and large ones by SHA-256.
  bool is_sha256() const { return hex.size() == 2 * sizeof(Digest); }
  std::string_view algorithm() const { return is_sha256() ? "SHA-256" : "Git SHA-1"; }

  // Reads `file`, and throws kCorrupt unless it has this hash.
  void Check(const Source& file, Job& job, unsigned threads = 1) const;
  // The same for a file whose SHA-256 is already known. The file is read only if the published hash is a Git SHA-1.
  void Check(const Source& file, const Digest& sha256, Job& job) const;
};

// The hash that came with the folder's listing, for a file on the Hub or a layer of an Ollama model.
std::optional<PublishedHash> HashInListing(const FolderEntry& entry);
// The hash that a downloader left for a local file. Follows symlinks, and returns the first hash found on the way.
std::optional<PublishedHash> FindPublishedHash(const Path& path);

// The hash from HashInListing or else FindPublishedHash, for a command that copies the whole file. Returns nullopt if
// the user has turned the check off.
std::optional<PublishedHash> HashToCheck(const FolderEntry& file, const Runtime& runtime);

// The Hugging Face cache that holds `path` among its snapshots or blobs, if any.
std::optional<Path> HubCacheOf(const Path& path);

}  // namespace tensormount
