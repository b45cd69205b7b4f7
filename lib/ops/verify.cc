#include "ops/verify.h"

#include <map>
#include <mutex>
#include <set>

#include "base/text.h"
#include "base/threads.h"
#include "ops/ranges.h"
#include "source/compose.h"

namespace tensormount {
namespace {

// Gathers damage by its message, from any thread.
class Findings {
 public:
  struct Touched {
    std::set<size_t> tensors;
    std::set<size_t> files;
  };

  Findings(const Runtime& runtime, Job& job) : runtime_(runtime), job_(job), from_source_(job.read) {
    from_source_.bypass_cache = true;
  }

  auto by_message() const {
    const Lock lock(mutex_);
    return by_message_;
  }
  void Add(const std::string& message) {
    const Lock lock(mutex_);
    by_message_[message];
  }

  void ReadAll(std::span<const SourcePtr> sources, std::set<size_t> Touched::*kind) {
    ForEachRange(sources, job_, [&](size_t index, Extent extent) {
      ReadOptions options = from_source_;
      options.on_damage = [&](const Error& damage, uint64_t) {
        const Lock lock(mutex_);
        (by_message_[runtime_.Explain(damage)].*kind).insert(index);
      };
      Pieces pieces;
      sources[index]->Read(extent, pieces, options);
    });
  }

  void RunAll(std::span<const Check> checks) {
    ParallelFor(checks.size(), job_.threads, [&](size_t index) {
      try {
        checks[index].run(from_source_);
      } catch (const Error& damage) {
        damage.RethrowUnless({kDamaged});
        Add(runtime_.Explain(damage));
      }
      job_.done_bytes += checks[index].bytes;
    });
  }

 private:
  const Runtime& runtime_;
  Job& job_;
  ReadOptions from_source_;
  mutable Mutex mutex_;
  std::map<std::string, Touched, decltype(&NaturalLess)> by_message_ GUARDED_BY(mutex_){NaturalLess};
};

// The tensors' data, with nothing in place of those that are mere ranges of `files`, as most in a pack are.
std::vector<SourcePtr> DataBeyond(std::span<const SourcePtr> files, const Model& model) {
  std::set<const Source*> covered;
  for (const SourcePtr& file : files) covered.insert(file.get());
  std::vector<SourcePtr> sources = DataOf(model.tensors);
  const SourcePtr nothing = Zeros(0);
  for (SourcePtr& data : sources) {
    bool is_covered = true;
    data->VisitBacking({0, data->size()},
                       [&](const Source& backing, Extent) { is_covered &= covered.contains(&backing); });
    if (is_covered) data = nothing;
  }
  return sources;
}

uint64_t SizeOf(std::span<const SourcePtr> sources) {
  uint64_t total = 0;
  for (const SourcePtr& source : sources) total += source->size();
  return total;
}

}  // namespace

std::vector<Damage> Verify(const Model& model, const Provenance& provenance, const Runtime& runtime, Job& job) {
  std::vector<SourcePtr> files;
  std::vector<std::string> file_names;
  // A server's files have no checks, and a pack's cover every archive inside.
  const FolderPtr checked =
      provenance.storage == Provenance::Storage::kPack ? provenance.originals : model.other_members;
  for (const FolderEntry& entry : checked ? checked->Walk() : std::vector<FolderEntry>()) {
    if (entry.is_folder) continue;
    files.push_back(checked->Open(entry.name));
    file_names.push_back(entry.name);
  }
  std::vector<SourcePtr> tensors = DataBeyond(files, model);
  job.total_bytes += SizeOf(files) + SizeOf(tensors);
  for (const Check& check : model.checks) job.total_bytes += check.bytes;

  Findings findings(runtime, job);
  findings.ReadAll(files, &Findings::Touched::files);
  if (!findings.by_message().empty()) {  // Now it matters which tensors lie there.
    job.total_bytes += model.tensor_bytes() - SizeOf(tensors);
    tensors = DataOf(model.tensors);
  }
  findings.ReadAll(tensors, &Findings::Touched::tensors);
  findings.RunAll(model.checks);
  findings.RunAll(provenance.checks);
  for (const Skipped& skipped : model.skipped) {
    if (Breaks(skipped, Need::kNothingLost)) findings.Add(Printable(skipped.name + " is lost: " + skipped.reason));
  }

  std::vector<Damage> found;
  for (const auto& [message, touched] : findings.by_message()) {
    Damage& damage = found.emplace_back(Damage{message});
    for (const size_t index : touched.tensors) damage.tensors.push_back(model.tensors[index].name);
    for (const size_t index : touched.files) damage.files.push_back(file_names[index]);
  }
  return found;
}

}  // namespace tensormount
