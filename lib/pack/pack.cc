#include "pack/pack.h"

#include <fmt/core.h>

#include "base/text.h"
#include "pack/packed_file.h"
#include "source/compose.h"
#include "source/listed_folder.h"
#include "source/stream.h"

namespace tensormount::pack {
namespace {

using fb::pack::Chunk;
using fb::pack::Manifest;

constexpr uint64_t kLargestChunk = 16 * kMiB;
constexpr uint64_t kLargestManifest = kGiB;

// The copy of the manifest at one end of the first shard, if it is intact.
std::optional<Contents> ReadManifest(const SourcePtr& file, End end) try {
  const std::optional<Header> header = ReadHeader(*file, end);
  if (!header || header->version != kVersion || header->shard != 0 ||
      header->manifest_size > std::min(kLargestManifest, file->size() - sizeof(Header))) {
    return std::nullopt;
  }
  const uint64_t offset = end == End::kFront ? sizeof(Header) : file->size() - sizeof(Header) - header->manifest_size;
  // A damaged header may claim far more than is worth holding on trust.
  if (header->manifest_size > 256 * kMiB && Sha256Of(*Slice(file, {offset, header->manifest_size})) != header->sha256) {
    return std::nullopt;
  }
  const Bytes bytes = file->Read({offset, header->manifest_size}).Compacted();  // A copy is aligned.
  if (Sha256::Of(bytes.span()) != header->sha256) return std::nullopt;
  return Contents{*header, bytes, file->name()};
} catch (const SystemError& failure) {
  failure.RethrowUnless({kDamaged});
  return std::nullopt;
}

Contents ReadEitherManifest(const SourcePtr& file, const Runtime& runtime) {
  if (std::optional<Contents> front = ReadManifest(file, End::kFront)) return *front;
  if (std::optional<Contents> back = ReadManifest(file, End::kBack)) {
    runtime.Warn(file->name() + ": the first copy of the manifest is damaged; using the second");
    return *back;
  }
  const std::optional<Header> header = ReadHeader(*file, End::kFront);
  if (header && header->version > kVersion) {
    throw Error(
        kUnsupported, file->name(),
        fmt::format("this pack has format version {}, and this release reads version {}", header->version, kVersion),
        "update tensormount");
  }
  if (header && header->shard != 0) {
    throw Error(kDamaged, file->name(), fmt::format("this is shard {} of a pack, not its first", header->shard),
                "restore the shards' names");
  }
  throw CheckError(file->name(), "both copies of the pack's manifest are damaged or cut off",
                   "restore it from another copy");
}

[[noreturn]] void FailMalformed(const Contents& pack) {
  throw Error(kDamaged, pack.name, "the pack's manifest is malformed", "pack the model again");
}

// Returns where each shard's last chunk ends.
std::vector<uint64_t> Validate(const Contents& pack) {
  flatbuffers::Verifier verifier(pack.manifest_bytes.data(), pack.manifest_bytes.size(), 8, 16'000'000);
  if (!fb::pack::VerifyManifestBuffer(verifier) || pack.manifest().shards()->size() == 0 ||
      reinterpret_cast<uintptr_t>(pack.manifest().chunks()->Data()) % alignof(Chunk) != 0) {
    FailMalformed(pack);
  }
  std::vector<uint64_t> ends(pack.manifest().shards()->size());
  for (const Chunk* chunk : *pack.manifest().chunks()) {
    if (chunk->shard() >= ends.size() || chunk->size() == 0 ||
        std::max(chunk->size(), chunk->stored_size()) > kLargestChunk || chunk->offset() > kMaxSize) {
      FailMalformed(pack);
    }
    ends[chunk->shard()] = std::max(ends[chunk->shard()], chunk->offset() + chunk->stored_size());
  }
  return ends;
}

Header HeaderOf(const Contents& pack, uint32_t index) {
  return index == 0 ? pack.header
                    : Header{.shard = index, .sha256 = DigestOf(*pack.manifest().shards()->Get(index)->sha256())};
}

SourcePtr OpenShard(const Contents& pack, uint32_t index, const std::string& name, const Folder& folder) {
  const Header expected = HeaderOf(pack, index);
  for (const std::string& candidate : {name, name + InterimSuffix(expected.sha256)}) {
    if (!folder.Find(candidate)) continue;
    SourcePtr shard = folder.Open(candidate);
    if (ReadHeader(*shard, End::kFront) == expected || ReadHeader(*shard, End::kBack) == expected) return shard;
  }
  if (!folder.Find(name)) {
    throw Error(kAbsent, folder.Describe(name), fmt::format("shard {} of the pack is missing", index),
                FetchMissingShard());
  }
  throw Error(kDamaged, folder.Describe(name), fmt::format("this is not shard {} of {}", index, pack.name),
              "check that it has not been swapped with another");
}

// Chunks are checked as they are read. This covers the rest of a shard.
Check FrameCheck(const std::shared_ptr<const Contents>& pack, uint32_t index) {
  return {pack->shards[index]->name(), 0, [pack, index](const ReadOptions&) {
            const SourcePtr& shard = pack->shards[index];
            for (const End end : {End::kFront, End::kBack}) {
              if (ReadHeader(*shard, end) == HeaderOf(*pack, index) && (index > 0 || ReadManifest(shard, end)))
                continue;
              throw CheckError(shard->name(),
                               fmt::format("the {} copy of its {} is damaged", end == End::kFront ? "first" : "second",
                                           index == 0 ? "manifest" : "header"),
                               {"no data is lost, so pack it again: ", Term::kRepackCommand});
            }
          }};
}

FolderPtr ListFiles(const std::shared_ptr<const Contents>& pack, Runtime& runtime) {
  const Manifest& manifest = pack->manifest();
  const auto folder = std::make_shared<ListedFolder>(pack->name);
  for (const flatbuffers::String* path : *manifest.folders()) {
    if (!folder->AddFolder(path->str())) FailMalformed(*pack);
  }
  uint64_t references = 0;
  for (const fb::pack::File* file : *manifest.files()) {
    if ((references += file->chunks()->size()) > pack->manifest_bytes.size()) {
      FailMalformed(*pack);  // Lists that overlap.
    }
    std::vector<uint64_t> ends;
    for (const uint32_t number : *file->chunks()) {
      if (number >= manifest.chunks()->size()) FailMalformed(*pack);
      ends.push_back((ends.empty() ? 0 : ends.back()) + manifest.chunks()->Get(number)->size());
    }
    const SourcePtr content = OpenPackedFile(pack, *file, std::move(ends), runtime);
    if (!folder->AddFile(file->path()->str(), content->size(), [content] { return SourcePtr(content); })) {
      FailMalformed(*pack);
    }
  }
  return folder;
}

}  // namespace

bool IsPack(const Source& file) { return ReadHeader(file, End::kFront) || ReadHeader(file, End::kBack); }

std::string FirstShardOf(const Source& file, const std::string& name) {
  const size_t dot = name.rfind('.');
  const bool has_number = dot != std::string::npos && dot + 3 < name.size() &&
                          name.find_first_not_of("0123456789", dot + 1) == std::string::npos;
  return has_number && ReadHeader(file, End::kFront).value_or(Header{.shard = 1}).shard != 0 ? name.substr(0, dot)
                                                                                             : name;
}

bool IsLaterShard(const Source& file) { return ReadHeader(file, End::kFront).value_or(Header()).shard != 0; }

bool HasNameOfLaterShard(const std::string& name, const std::string& first, bool only_interim) {
  if (!name.starts_with(first + ".")) return false;
  const std::string suffix = name.substr(first.size() + 1);
  const size_t digits = std::min(suffix.find_first_not_of("0123456789"), suffix.size());
  const bool is_interim = suffix.size() == digits + InterimSuffix({}).size() && suffix[digits] == '.';
  return digits >= 3 && (is_interim || (digits == suffix.size() && !only_interim));
}

Pack OpenPack(const SourcePtr& first, const std::string& name, const Folder& folder, bool salvage, Runtime& runtime) {
  const auto contents = std::make_shared<Contents>(ReadEitherManifest(first, runtime));
  const std::vector<uint64_t> ends = Validate(*contents);
  contents->shards.resize(ends.size());
  ParallelFor(ends.size(), runtime.threads, [&](size_t index) {
    const fb::pack::Shard& record = *contents->manifest().shards()->Get(index);
    try {
      const SourcePtr& shard = contents->shards[index] =
          index == 0 ? first : OpenShard(*contents, index, name + record.suffix()->str(), folder);
      if (shard->size() < ends[index]) {
        throw Error(kDamaged, shard->name(),
                    fmt::format("it is cut short: {} of {} bytes", shard->size(), record.size()), RestoreOrSalvage());
      }
    } catch (const Error& failure) {
      failure.RethrowUnless({kAbsent, kDamaged});
      if (!salvage) throw;
    }
  });

  Pack pack{ListFiles(contents, runtime)};
  for (uint32_t index = 0; index < ends.size(); ++index) {
    const SourcePtr& shard = contents->shards[index];
    if (!shard) continue;
    pack.shards.push_back({shard->name(), shard->size(), shard});
    pack.checks.push_back(FrameCheck(contents, index));
  }
  return pack;
}

}  // namespace tensormount::pack
