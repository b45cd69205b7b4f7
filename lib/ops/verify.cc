#include "ops/verify.h"

#include <map>
#include <mutex>
#include <set>

#include "base/text.h"
#include "base/threads.h"
#include "ops/ranges.h"

namespace tensormount {

std::vector<Damage> Verify(const Model& model, Job& job) {
  // The tensors, and after them the files.
  std::vector<SourcePtr> sources = DataOf(model.tensors);
  std::vector<std::string> file_names;
  const bool has_checked_files = model.originals && model.origin != Model::Origin::kServer;
  for (const FolderEntry& entry : has_checked_files ? model.originals->Walk() : std::vector<FolderEntry>()) {
    if (entry.is_folder) continue;
    sources.push_back(model.originals->Open(entry.name));
    file_names.push_back(entry.name);
  }
  for (const SourcePtr& source : sources) job.total_bytes += source->size();
  for (const Check& check : model.checks) job.total_bytes += check.bytes;

  std::mutex mutex;
  std::map<std::string, std::set<size_t>, decltype(&NaturalLess)> sources_by_message(NaturalLess);
  for (const Skipped& skipped : model.skipped) {
    if (skipped.is_damage) sources_by_message[Printable(skipped.name + " is lost: " + skipped.reason)];
  }
  ReadOptions from_source = job.read;
  from_source.bypass_cache = true;
  ForEachRange(sources, job, [&](size_t index, Extent extent) {
    ReadOptions options = from_source;
    options.on_damage = [&](const CheckError& damage, uint64_t) {
      const std::lock_guard lock(mutex);
      sources_by_message[damage.what()].insert(index);
    };
    Pieces pieces;
    sources[index]->Read(extent, pieces, options);
  });
  ParallelFor(model.checks.size(), job.threads, [&](size_t index) {
    try {
      model.checks[index].run(from_source);
    } catch (const CheckError& damage) {
      const std::lock_guard lock(mutex);
      sources_by_message[damage.what()];
    }
    job.done_bytes += model.checks[index].bytes;
  });

  std::vector<Damage> found;
  for (const auto& [message, indexes] : sources_by_message) {
    Damage& damage = found.emplace_back(Damage{message});
    for (const size_t index : indexes) {
      if (index < model.tensors.size()) {
        damage.tensors.push_back(model.tensors[index].name);
      } else {
        damage.files.push_back(file_names[index - model.tensors.size()]);
      }
    }
  }
  return found;
}

}  // namespace tensormount
