#include "store/new_pack.h"

#include "ops/pack_output.h"
#include "store/stored_tensors.h"

namespace tensormount::store {
namespace {

bool IsShardOfAny(const std::string& path, std::span<const pack::Pack> packs) {
  return std::ranges::any_of(packs, [&](const pack::Pack& pack) {
    return std::ranges::count(pack.shards, path, &ModelFile::name) > 0 ||
           std::ranges::count(pack.BaseNames(), path) > 0;
  });
}

}  // namespace

NewPack::NewPack(const Store& store, const pack::FileToPack& file, std::span<const Digest> bases, uint32_t parity,
                 const Runtime& runtime, Job& job)
    : runtime_(runtime.StartIsolated(true)) {
  pack::PackRequest order{.files = {file}, .parity = parity};
  order.files.front().needs_finer_sources = true;
  order.bases.find_tensors = [this](const FolderPtr& base) { return std::vector{OpenStoredFile(*base, *runtime_)}; };
  for (const Digest& base : bases) {
    try {
      order.bases.packs.push_back(store.Open(base, *runtime_));
    } catch (const Error& failure) {
      failure.RethrowUnless(kAbsentOrDamaged);
    }
  }
  try {
    Write(store, order, job);
  } catch (const Error& damage) {
    damage.RethrowUnless(kDamage);
    // If a delta base may be the damaged file, pack again without any bases. An I/O error gives the path of the damaged
    // file, so we can tell whether that file is a base. A failure to verify the new pack gives no such path, so any
    // base may be at fault.
    if (order.bases.packs.empty() || (damage.Is(kUnreadable) && !IsShardOfAny(damage.path(), order.bases.packs))) throw;
    runtime.Warn("packing " + file.content->name() + " without its bases: " + runtime.Explain(damage));
    order.bases.packs.clear();
    Write(store, order, job);
  }
}

void NewPack::Write(const Store& store, const pack::PackRequest& order, Job& job) {
  output_.reset();
  output_ = std::make_unique<StagedOutput>(Destination{store.incoming(), false, {.mode = S_IRUSR}}, *runtime_);
  pack::WritePack(order, *output_, *runtime_, job);
  written_ = ReadBack(*output_, order.bases, *runtime_, job);
}

}  // namespace tensormount::store
