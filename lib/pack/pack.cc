#include "pack/pack.h"

#include <fmt/core.h>

#include "base/log.h"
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
std::optional<Contents> ReadManifest(const SourcePtr& file, End end) {
  const std::optional<Label> label = ReadLabel(*file, end);
  if (!label || label->version != kVersion || label->shard != 0 ||
      label->manifest_size > std::min(kLargestManifest, file->size() - sizeof(Label))) {
    return std::nullopt;
  }
  const uint64_t offset = end == End::kFront ? sizeof(Label) : file->size() - sizeof(Label) - label->manifest_size;
  // A damaged label may claim far more than is worth holding on trust.
  if (label->manifest_size > 256 * kMiB && Sha256Of(*Slice(file, {offset, label->manifest_size})) != label->sha256) {
    return std::nullopt;
  }
  const Bytes bytes = file->Read({offset, label->manifest_size}).Compacted();  // A copy is aligned.
  if (Sha256::Of(bytes.span()) != label->sha256) return std::nullopt;
  return Contents{*label, bytes, file->name()};
}

Contents ReadEitherManifest(const SourcePtr& file) {
  if (std::optional<Contents> front = ReadManifest(file, End::kFront)) return *front;
  if (std::optional<Contents> back = ReadManifest(file, End::kBack)) {
    LogWarning(file->name() + ": the first copy of the manifest is damaged; using the second");
    return *back;
  }
  const std::optional<Label> label = ReadLabel(*file, End::kFront);
  if (label && label->version > kVersion) {
    throw Error(
        file->name(),
        fmt::format("this pack has format version {}, and this release reads version {}", label->version, kVersion),
        "update tensormount");
  }
  if (label && label->shard != 0) {
    throw Error(file->name(), fmt::format("this is shard {} of a pack, not its first", label->shard),
                "restore the shards' names");
  }
  throw CheckError(file->name(), "both copies of the pack's manifest are damaged or cut off",
                   "restore it from another copy");
}

[[noreturn]] void FailMalformed(const Contents& pack) {
  throw Error(pack.name, "the pack's manifest is malformed", "pack the model again");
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

Label LabelOf(const Contents& pack, uint32_t index) {
  return index == 0 ? pack.label
                    : Label{.shard = index, .sha256 = DigestOf(*pack.manifest().shards()->Get(index)->sha256())};
}

SourcePtr OpenShard(const Contents& pack, uint32_t index, const std::string& name, const Folder& folder) {
  if (!folder.Find(name)) {
    throw Error(folder.Describe(name), fmt::format("shard {} of the pack is missing", index),
                "download it too, or name its folder with -o shards=DIR");
  }
  SourcePtr shard = folder.Open(name);
  if (ReadLabel(*shard, End::kFront) != LabelOf(pack, index) && ReadLabel(*shard, End::kBack) != LabelOf(pack, index)) {
    throw Error(shard->name(), fmt::format("this is not shard {} of {}", index, pack.name),
                "check that it has not been swapped with another");
  }
  return shard;
}

// Chunks are checked as they are read. This covers the rest of a shard.
Check FrameCheck(const std::shared_ptr<const Contents>& pack, uint32_t index) {
  return {pack->shards[index]->name(), 0, [pack, index](const ReadOptions&) {
            const SourcePtr& shard = pack->shards[index];
            for (const End end : {End::kFront, End::kBack}) {
              if (ReadLabel(*shard, end) == LabelOf(*pack, index) && (index > 0 || ReadManifest(shard, end))) continue;
              throw CheckError(shard->name(),
                               fmt::format("the {} copy of its {} is damaged", end == End::kFront ? "first" : "second",
                                           index == 0 ? "manifest" : "label"),
                               "no data is lost, so pack it again: `tensormount pack OLD NEW`");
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

bool IsPack(const Source& file) { return ReadLabel(file, End::kFront) || ReadLabel(file, End::kBack); }

std::string FirstShardOf(const Source& file, const std::string& name) {
  const size_t dot = name.rfind('.');
  const bool has_number = dot != std::string::npos && dot + 3 < name.size() &&
                          name.find_first_not_of("0123456789", dot + 1) == std::string::npos;
  return has_number && ReadLabel(file, End::kFront).value_or(Label{.shard = 1}).shard != 0 ? name.substr(0, dot) : name;
}

Pack OpenPack(const SourcePtr& first, const std::string& name, const Folder& folder, bool salvage, Runtime& runtime) {
  const auto contents = std::make_shared<Contents>(ReadEitherManifest(first));
  const std::vector<uint64_t> ends = Validate(*contents);
  contents->shards.resize(ends.size());
  ParallelFor(ends.size(), runtime.threads, [&](size_t index) {
    const fb::pack::Shard& record = *contents->manifest().shards()->Get(index);
    try {
      const SourcePtr& shard = contents->shards[index] =
          index == 0 ? first : OpenShard(*contents, index, name + record.suffix()->str(), folder);
      if (shard->size() < ends[index]) {
        throw Error(shard->name(), fmt::format("it is cut short: {} of {} bytes", shard->size(), record.size()),
                    kRestore);
      }
    } catch (const Error&) {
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
