#pragma once

#include <optional>
#include <string>

#include "source/folder.h"
#include "source/runtime.h"
#include "source/stream.h"

// The hashes that downloaders leave beside a file. They show damage, not tampering.
namespace tensormount {

// The file that marks the blobs which a Hub cache's repositories share.
inline constexpr const char* kSharedBlobsMark = ".huggingface-shared-blobs";

struct PublishedHash {
  std::string hex;
  std::string place;  // Completes "the hash in ...".

  // The Hub names a small file as Git does.
  bool is_sha256() const { return hex.size() == 2 * sizeof(Digest); }
  std::string_view algorithm() const { return is_sha256() ? "SHA-256" : "Git SHA-1"; }

  // Reads `file`, and throws kCorrupt unless it has this hash.
  void Check(const Source& file, Job& job, unsigned threads = 1) const;
  // The same for one whose SHA-256 is known, which seldom needs reading.
  void Check(const Source& file, const Digest& sha256, Job& job) const;
};

// For a file on the Hub, or a layer of one of Ollama's models.
std::optional<PublishedHash> HashInListing(const FolderEntry& entry);
// For a local file, or for the first symlink on the way to it that has one.
std::optional<PublishedHash> FindPublishedHash(const Path& path);

// Either of those, for a command that copies the whole file. None if the user has turned the check off.
std::optional<PublishedHash> HashToCheck(const FolderEntry& file, const Runtime& runtime);

// The Hugging Face cache that holds `path` among its snapshots or blobs, if any.
std::optional<Path> HubCacheOf(const Path& path);

}  // namespace tensormount
