#include "store/new_pack.h"

#include "ops/pack_output.h"

namespace tensormount::store {

NewPack::NewPack(const Store& store, const pack::FileToPack& file, std::span<const Digest> bases, uint32_t parity,
                 const Runtime& runtime, Job& job)
    : runtime_(runtime.StartIsolated(true)) {
  pack::Order order{.files = {file}, .parity = parity};
  for (const Digest& base : bases) {
    try {
      order.bases.push_back(store.Open(base, *runtime_));
    } catch (const Error& failure) {
      failure.RethrowUnless({kAbsent, kDamaged});
    }
  }
  try {
    Write(store, order, job);
  } catch (const CheckError& damage) {
    if (order.bases.empty()) throw;
    runtime.Warn("packing " + file.content->name() + " without its relatives: " + runtime.Explain(damage));
    order.bases.clear();
    Write(store, order, job);
  }
}

void NewPack::Write(const Store& store, const pack::Order& order, Job& job) {
  output_.reset();
  output_ = std::make_unique<StagedOutput>(Destination{store.incoming(), false, {.mode = S_IRUSR}}, *runtime_);
  pack::WritePack(order, *output_, *runtime_, job);
  written_ = ReadBack(*output_, order.bases, *runtime_, job);
}

}  // namespace tensormount::store
