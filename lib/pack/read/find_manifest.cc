#include "pack/read/find_manifest.h"

#include <fmt/core.h>

#include "source/compose.h"
#include "source/stream.h"

namespace tensormount::pack {
namespace {

SourcePtr OpenIfThere(const Folder& folder, const std::string& name) {
  return folder.Find(name) ? folder.Open(name) : nullptr;
}

std::vector<Header> HeadersOf(const SourcePtr& shard) {
  std::vector<Header> headers;
  for (const End end : {End::kFront, End::kBack}) {
    if (const std::optional<Header> header = shard ? ReadHeader(*shard, end) : std::nullopt) headers.push_back(*header);
  }
  return headers;
}

// Returns the files that may be the last shard, which holds the second copy of the manifest. Each of `headers` gives
// the number of shards. A header has no checksum and may be damaged, so the numbers from all of them are tried.
std::vector<SourcePtr> LastShards(const std::vector<Header>& headers, const Folder& rest, const std::string& name) {
  std::vector<SourcePtr> shards;
  for (const Header& header : headers) {
    if (header.shard_count < 2) continue;
    const std::string last = name + SuffixOf(header.shard_count - 1);
    for (const std::string& candidate : {last, last + InterimSuffix(header)}) {
      const SourcePtr shard = OpenIfThere(rest, candidate);
      if (shard && ReadHeader(*shard, End::kBack).value_or(Header()).sha256 == header.sha256) shards.push_back(shard);
    }
  }
  return shards;
}

[[noreturn]] void ExplainNoManifest(const std::string& name, const SourcePtr& first,
                                    const std::vector<Header>& headers) {
  if (!headers.empty() && std::ranges::min(headers, {}, &Header::version).version > kVersion) {
    throw Error(kUnsupported, name,
                fmt::format("this pack has format version {}, and this release reads up to version {}",
                            headers.front().version, kVersion),
                "update tensormount");
  }
  if (!first) throw Error(kAbsent, name, "shard 0 of the pack is missing", FetchMissingShard());
  if (!headers.empty() && IsPack(*first) && std::ranges::min(headers, {}, &Header::shard).shard > 0) {
    throw Error(kMalformed, name, fmt::format("this is shard {} of a pack, not its first", headers.front().shard),
                "restore the shards' names");
  }
  throw Error(kCorrupt, name, "both copies of the pack's manifest are damaged or cut off",
              "restore it from another copy");
}

}  // namespace

std::optional<ManifestCopy> ReadManifest(const SourcePtr& shard, End end) try {
  const std::optional<Header> header = ReadHeader(*shard, end);
  if (!header || header->version < 1 || header->version > kVersion) return std::nullopt;
  if (header->manifest_size > std::min(kLargestManifest, shard->size() - sizeof(Header))) return std::nullopt;
  const Extent extent{end == End::kFront ? sizeof(Header) : shard->size() - sizeof(Header) - header->manifest_size,
                      header->manifest_size};
  // A damaged header may claim a huge size. To avoid a huge allocation, hash a large manifest piece by piece first, and
  // load it only if the hash is right.
  if (extent.size > 256 * kMiB && Sha256Of(*Slice(shard, extent)) != header->sha256) return std::nullopt;
  const Bytes bytes = shard->Read(extent).Compacted();  // Copying the bytes aligns them for FlatBuffers.
  if (Sha256::Of(bytes.span()) != header->sha256) return std::nullopt;
  return ManifestCopy{*header, bytes};
} catch (const Error& failure) {
  failure.RethrowUnless(kUnreadable);
  return std::nullopt;
}

Manifest FindManifest(const Folder& folder, const std::string& name, const Folder& rest, const Runtime& runtime) {
  const std::string shown = folder.Describe(name);
  const SourcePtr first = OpenIfThere(folder, name);
  std::exception_ptr malformed;
  const auto parse = [&](const SourcePtr& shard, End end) -> std::optional<Manifest> {
    try {
      const std::optional<ManifestCopy> copy = shard ? ReadManifest(shard, end) : std::nullopt;
      return copy ? std::optional(ParseManifest(copy->header, copy->bytes.span(), shown)) : std::nullopt;
    } catch (const Error& failure) {
      failure.RethrowUnless(kDamage);
      // Try the other copy of the manifest before reporting this error. If the version number in this shard's header is
      // damaged, an intact manifest is parsed as the wrong version and looks malformed.
      malformed = std::current_exception();
      return std::nullopt;
    }
  };
  if (std::optional<Manifest> manifest = parse(first, End::kFront)) return *std::move(manifest);

  std::vector<Header> headers = HeadersOf(first);
  if (headers.empty()) headers = HeadersOf(OpenIfThere(rest, name + SuffixOf(1)));
  std::vector<SourcePtr> holders = LastShards(headers, rest, name);
  holders.insert(holders.begin(), first);
  for (const SourcePtr& holder : holders) {
    std::optional<Manifest> manifest = parse(holder, End::kBack);
    if (!manifest) continue;
    if (first) runtime.Warn(shown + ": the first copy of the manifest is damaged; using the second");
    return *std::move(manifest);
  }
  if (malformed) std::rethrow_exception(malformed);
  ExplainNoManifest(shown, first, headers);
}

}  // namespace tensormount::pack
