#include "store/recoder.h"

#include "base/wording.h"
#include "pack/write/estimate.h"
#include "store/new_pack.h"
#include "store/pack_index.h"
#include "store/stored_tensors.h"

namespace tensormount::store {
namespace {

// Throws if any chunk has a longer delta chain in the new pack, `now`, than in `old`. A longer chain could push a
// dependent pack over the format's limit on chain depth.
void RequireNoDeeper(const pack::Pack& old, const pack::Pack& now) {
  const pack::ChunkList& list = old.manifest().files.front().chunks;
  for (const Block& block : list.Overlapping({0, list.size()})) {
    if (const std::optional<int> cost = now.DepthOf(0, block.extent); cost && cost <= old.DepthOf(0, block.extent))
      continue;
    throw Error(kUnsupported, old.name(),
                "it cannot be recoded, because the delta chains of the files that depend on it would get longer",
                "restore those files, prune the store, and shrink them again");
  }
}

}  // namespace

Recoder::Recoder(const Store& store, const Runtime& runtime, Job& job)
    : store_(store), runtime_(runtime.StartIsolated(true)), job_(job) {
  for (const PackIndex index(store); const IndexedPack& pack : index.packs()) summaries_[pack.sha256] = pack.summary;
}

void Recoder::OfferAsBase(const Digest& sha256) try {
  const auto known = summaries_.extract(sha256);
  catalogue_.Add(offered_.size(), known ? known.mapped() : IndexedPack::Of(sha256, store_, *runtime_).summary);
  offered_.push_back(sha256);
} catch (const Error& failure) {
  failure.RethrowUnless(kAbsentOrDamaged);
}

Recoder::ChosenBases Recoder::ChooseBases(const pack::SketchedFile& file) {
  std::map<uint32_t, pack::SketchedFile> opened;
  const auto open = [&](uint32_t number) -> const pack::SketchedFile* {
    try {
      opened[number] = SketchStoredFile(store_.Open(offered_[number], *runtime_), *runtime_);
      return &opened[number];
    } catch (const Error& failure) {
      failure.RethrowUnless(kAbsentOrDamaged);
      return nullptr;
    }
  };
  ChosenBases chosen;
  for (const uint32_t number : catalogue_.ChooseBases(file, open, job_.read)) {
    if (!opened.contains(number)) continue;
    chosen.hashes.push_back(offered_[number]);
    chosen.files.push_back(std::move(opened.at(number)));
  }
  return chosen;
}

uint64_t Recoder::Estimate(const Item& item) {
  const pack::Pack old = store_.Open(item.sha256, *runtime_);
  pack::SketchedFile file = pack::SketchedFile::Of(OpenStoredFile(*old.files, *runtime_), job_);
  const uint64_t size = pack::EstimateSize(file, ChooseBases(file).files, job_).size;
  return DiskUsageFor(size + size * old.manifest().parity / 100);
}

void Recoder::MarkLowerPrecisionForms(const Digest& sha256) {
  for (const uint32_t number : catalogue_.FindCoarserForms(SketchStoredFile(store_.Open(sha256, *runtime_), *runtime_)))
    store_.MarkForRecoding(offered_[number]);
}

int64_t Recoder::Recode(const Item& item, bool keeps_chain_depth) {
  const pack::Pack old = store_.Open(item.sha256, *runtime_);
  pack::FileToPack file = OpenStoredFile(*old.files, *runtime_);
  file.stamp = old.manifest().files.front().stamp;
  file.origin = old.manifest().files.front().origin;
  if (keeps_chain_depth) file.max_depth = [&](Extent extent) { return old.LowestDepth(0, extent); };
  const std::vector<Digest> bases = ChooseBases(pack::SketchedFile::Of(file, job_)).hashes;

  job_.total_bytes += item.size;
  const NewPack pack(store_, file, bases, old.manifest().parity, *runtime_, job_);
  if (pack.sha256() != item.sha256)
    throw Error(kCorrupt, old.name(), "it does not have its recorded SHA-256", {"run ", Term::kStoreCheckCommand});
  if (keeps_chain_depth) RequireNoDeeper(old, pack.written());
  pack.Commit();
  summaries_.erase(item.sha256);
  return static_cast<int64_t>(store_.DiskBytes(item.sha256) - item.stored_bytes);
}

}  // namespace tensormount::store
