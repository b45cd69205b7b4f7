// Verifies the parts of a pack that reading its files does not touch. These are the shard headers, both copies of the
// manifest, the spare copies of model headers, and the parity.
#include <fmt/core.h>

#include "pack/read/find_manifest.h"
#include "pack/read/shards.h"

namespace tensormount::pack {

std::vector<Check> Shards::Checks() const {
  const bool is_repairable = header().version > 1;
  std::vector<Check> checks;
  for (uint32_t shard = 0; shard < shards_.size(); ++shard) {
    checks.push_back(
        {shards_[shard].name, 0, [this, shard](const ReadOptions&) { CheckHeadersAndManifest(shard); }, is_repairable});
  }
  if (is_repairable) checks.push_back({name_, 0, [this](const ReadOptions& options) { CheckSpares(options); }, true});
  if (manifest_.parity > 0) {
    checks.push_back({name_, parity().size(), [this](const ReadOptions& options) { CheckParity(options); }, true});
  }
  return checks;
}

void Shards::CheckHeadersAndManifest(uint32_t shard) const {
  if (shards_[shard].loss) throw LossOf(shard, RemedyForRedundancy());
  const SourcePtr& file = shards_[shard].file;
  const size_t last = header().version == 1 ? 0 : shards_.size() - 1;
  for (const End end : {End::kFront, End::kBack}) {
    const bool has_manifest = shard == (end == End::kFront ? 0 : last);
    if (ReadHeader(*file, end) == manifest_.shards[shard].header && (!has_manifest || ReadManifest(file, end)))
      continue;
    throw Error(kCorrupt, file->name(),
                fmt::format("the {} copy of its {} is damaged", end == End::kFront ? "first" : "second",
                            has_manifest ? "manifest" : "header"),
                RemedyForRedundancy());
  }
  if (const uint64_t size = manifest_.shards[shard].size; file->size() != size) {
    throw Error(kCorrupt, file->name(), fmt::format("it has {} bytes, not {}", file->size(), size),
                RemedyForRedundancy());
  }
}

void Shards::CheckSpares(const ReadOptions& options) const {
  const auto is_sound = [&] {
    for (const Manifest::File& file : manifest_.files) {
      for (const uint32_t chunk : file.header_chunks.numbers()) ReadChecked(chunk, options);
    }
    return ReadStream({manifest_.gap, kGapSize}, options).text() == std::string(kGapSize, '\0');
  };
  if (UnlessDamaged(is_sound).value_or(false)) return;
  throw Error(kCorrupt, name_, "the spare copies of its model headers, or the gap before them, are damaged",
              RemedyForRedundancy());
}

void Shards::CheckParity(const ReadOptions& options) const {
  // If a shard is missing or truncated, CheckHeadersAndManifest reports that. Do not report the parity that was lost
  // with the shard as well.
  if (std::ranges::any_of(shards_, [](const ShardFile& shard) { return shard.loss.has_value(); })) return;
  const ParityLayout layout = parity();
  uint64_t damaged = 0;
  for (uint64_t record = 0; record < layout.record_count(); ++record) {
    if (!layout.IsSound(record, [&](Extent extent) { return ReadStream(extent, options); })) ++damaged;
  }
  if (damaged == 0) return;
  throw Error(kCorrupt, name_, fmt::format("{} of its {} parity records are damaged", damaged, layout.record_count()),
              RemedyForRedundancy());
}

}  // namespace tensormount::pack
