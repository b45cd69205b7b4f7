#include "open/published.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <sstream>

#include "base/wording.h"
#include "open/held_file.h"
#include "open/shrunk_path.h"

namespace tensormount {
namespace {

constexpr const char* kHubListing = "the Hub's listing";

bool IsHubEtag(const std::string& text) { return (text.size() == 40 || text.size() == 64) && FromHex(text); }

bool HasNameOfHubRepository(const Path& folder) {
  constexpr std::array kPrefixes = {"models--", "datasets--", "spaces--", "kernels--"};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return folder.filename().native().starts_with(prefix); });
}

std::optional<PublishedHash> HashInName(const Path& path) {
  const std::string name = path.filename();
  const Path folder = path.parent_path();
  // Only a repository's own blobs/ folder, which has snapshots/ next to it, names files by their published hash. Blobs
  // that the whole cache shares also have 64-digit names, but those names are a different kind of hash.
  if (folder.filename() == "blobs" && IsHubEtag(name) && LinkStatus(folder.parent_path() / "snapshots")) {
    return PublishedHash{name, "its blob's name in the Hub cache"};
  }
  if ((name.starts_with("sha256-") || name.starts_with("sha256:")) && ParseDigest(name.substr(7))) {
    return PublishedHash{name.substr(7), "its blob's name in Ollama's store"};
  }
  if (const std::string hex = folder.filename();
      ParseDigest(hex) && folder.parent_path().filename() == "mnt" &&
      LinkStatus(folder.parent_path().parent_path() / "packs" / (hex + ".tmpack"))) {
    return PublishedHash{hex, "its link into the store"};
  }
  return std::nullopt;
}

// Reads a download's .metadata file from huggingface_hub. Its lines are the commit, the ETag and the download time.
std::optional<PublishedHash> HashInMetadata(const Path& metadata, const Path& path) try {
  if (!LinkStatus(metadata)) return std::nullopt;
  const File file(metadata, O_RDONLY | O_NONBLOCK);
  std::array<uint8_t, 512> start{};
  std::istringstream lines(std::string(AsText(ByteSpan(start).first(file.ReadSome(0, start)))));
  std::string commit;
  std::string etag;
  double time = 0;
  if (!(lines >> commit >> etag >> time) || !IsHubEtag(etag)) return std::nullopt;
  // If the file's mtime is more than a second after its download, assume that the user has edited the file, so that the
  // hash no longer applies. huggingface_hub assumes the same.
  const timespec modified = File(path, O_PATH).Status().st_mtim;
  if (static_cast<double>(modified.tv_sec) + static_cast<double>(modified.tv_nsec) / 1e9 > time + 1)
    return std::nullopt;
  return PublishedHash{etag, metadata};
} catch (const Error& failure) {
  // An ancestor folder may have a .cache that belongs to another user and cannot be read.
  failure.RethrowUnless({kAbsent, kRefused});
  return std::nullopt;
}

std::optional<PublishedHash> HashOfDownload(const Path& path) {
  for (Path folder = path; folder.has_relative_path();) {
    folder = folder.parent_path();
    const Path metadata =
        folder / ".cache/huggingface/download" / (path.lexically_relative(folder).native() + ".metadata");
    if (std::optional<PublishedHash> hash = HashInMetadata(metadata, path)) return hash;
  }
  return std::nullopt;
}

template <typename Hash>
std::string HashAfter(std::string_view prefix, const Source& file, Job& job, unsigned threads) {
  Hash hash;
  hash.Add(AsBytes(prefix));
  Job own{job.read, threads};
  own.Stream(file, [&](ByteSpan bytes) {
    hash.Add(bytes);
    job.done_bytes += bytes.size();
  });
  return Hex(hash.Finish());
}

[[noreturn]] void FailPublished(const PublishedHash& hash, const Source& file) {
  throw Error(kCorrupt, file.name(), fmt::format("it does not have the {} in {}", hash.algorithm(), hash.place),
              hash.place == kHubListing
                  ? Remedy("try again")
                  : Remedy("download it again, or if you changed it on purpose, pass ", Term::kAssumeEdited));
}

}  // namespace

void PublishedHash::Check(const Source& file, Job& job, unsigned threads) const {
  const std::string found = is_sha256()
                                ? HashAfter<Sha256>("", file, job, threads)
                                : HashAfter<Sha1>(fmt::format("blob {}{}", file.size(), '\0'), file, job, threads);
  if (found != hex) FailPublished(*this, file);
}

void PublishedHash::Check(const Source& file, const Digest& sha256, Job& job) const {
  if (!is_sha256()) return Check(file, job);
  if (Hex(sha256) != hex) FailPublished(*this, file);
}

std::optional<PublishedHash> HashInListing(const FolderEntry& entry) {
  if (!entry.sha256) return std::nullopt;
  return PublishedHash{Hex(*entry.sha256), entry.id ? "its model's manifest" : kHubListing};
}

std::optional<PublishedHash> FindPublishedHash(const Path& path) {
  const auto unmounted =
      access(path.c_str(), F_OK) == 0 ? std::nullopt : store::FollowUnmounted(path.parent_path() / ".").place;
  const Path start = WithParentResolved(unmounted ? unmounted->beneath() / path.filename() : path);
  std::optional<PublishedHash> hash;
  FollowLinks(start, [&](const Path& step) {
    hash = HashInName(step);
    if (!hash) hash = HashOfDownload(step);
    return hash || store::HeldFile::KeyAt(step);
  });
  return hash;
}

std::optional<PublishedHash> HashToCheck(const FolderEntry& file, const Runtime& runtime) {
  if (!runtime.verify || runtime.options.assume.edited) return std::nullopt;
  if (std::optional<PublishedHash> listed = HashInListing(file)) return listed;
  return file.disk_path.empty() ? std::nullopt : FindPublishedHash(file.disk_path);
}

std::optional<Path> HubCacheOf(const Path& path) {
  for (Path folder = path.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() != "blobs" && folder.filename() != "snapshots") continue;
    Path above = folder.parent_path();
    if (HasNameOfHubRepository(above) && LinkStatus(above / "snapshots")) return above.parent_path();
    if (LinkStatus(folder / kSharedBlobsMark)) return above;
  }
  return std::nullopt;
}

}  // namespace tensormount
