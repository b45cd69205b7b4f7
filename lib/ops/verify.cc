#include "ops/verify.h"

#include <map>
#include <mutex>
#include <set>

#include "base/text.h"
#include "base/threads.h"
#include "ops/ranges.h"

namespace tensormount {

std::vector<Damage> Verify(const Model& model, Job& job) {
  std::mutex mutex;
  std::map<std::string, std::set<size_t>, decltype(&NaturalLess)> tensors_by_message(NaturalLess);
  for (const Skipped& skipped : model.skipped) {
    if (skipped.is_damage) tensors_by_message[Printable(skipped.name + " is lost: " + skipped.reason)];
  }

  job.total_bytes += model.tensor_bytes();
  for (const Check& check : model.checks) job.total_bytes += check.bytes;
  ReadOptions from_source = job.read;
  from_source.bypass_cache = true;

  ForEachRange(DataOf(model.tensors), job, [&](size_t tensor, Extent extent) {
    ReadOptions options = from_source;
    options.on_damage = [&](const CheckError& damage, uint64_t) {
      const std::lock_guard lock(mutex);
      tensors_by_message[damage.what()].insert(tensor);
    };
    Pieces pieces;
    model.tensors[tensor].data->Read(extent, pieces, options);
  });
  ParallelFor(model.checks.size(), job.threads, [&](size_t index) {
    try {
      model.checks[index].run(from_source);
    } catch (const CheckError& damage) {
      const std::lock_guard lock(mutex);
      tensors_by_message[damage.what()];
    }
    job.done_bytes += model.checks[index].bytes;
  });

  std::vector<Damage> found;
  for (const auto& [message, tensors] : tensors_by_message) {
    Damage& damage = found.emplace_back(Damage{message});
    for (const size_t tensor : tensors) damage.tensors.push_back(model.tensors[tensor].name);
  }
  return found;
}

}  // namespace tensormount
