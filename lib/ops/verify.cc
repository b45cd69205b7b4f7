#include "ops/verify.h"

#include <map>
#include <set>

#include "base/text.h"
#include "base/threads.h"
#include "ops/ranges.h"
#include "source/compose.h"

namespace tensormount {
namespace {

// Collects damage reports from any thread, merging those that have the same message.
class Findings {
 public:
  struct Affected {
    std::set<size_t> tensors;
    std::set<size_t> files;
    bool is_repairable = false;
  };

  Findings(const Runtime& runtime, Job& job) : runtime_(runtime), job_(job), from_source_(job.read) {
    from_source_.bypass_cache = true;
  }

  auto by_message() const {
    const Lock lock(mutex_);
    return by_message_;
  }
  void Add(const std::string& message, bool is_repairable = false) {
    const Lock lock(mutex_);
    by_message_.try_emplace(message, Affected{.is_repairable = is_repairable});
  }

  void ReadAll(std::span<const SourcePtr> sources, std::set<size_t> Affected::*kind) {
    ForEachRange(sources, job_, [&](size_t index, Extent extent) { Read(sources, index, extent, kind); });
  }

  // Like ReadAll, but also checks each file against its SHA-256.
  void ReadAndHash(std::span<const SourcePtr> files, std::span<const Digest> hashes) {
    Sha256 hash;
    bool is_whole = true;
    ForEachRangeInOrder(files, job_, [&](size_t index, Extent extent) -> OrderedStep {
      return [&, index, extent, pieces = Read(files, index, extent, &Affected::files)] {
        is_whole &= pieces.has_value();
        for (const Bytes& piece : pieces.value_or(Pieces())) hash.Add(piece.span());
        if (extent.end() < files[index]->size()) return;
        const bool differs = std::exchange(hash, {}).Finish() != hashes[index];
        const bool was_whole = std::exchange(is_whole, true);
        if (was_whole && differs) {
          Note(Error(kCorrupt, files[index]->name(), "it does not have its recorded SHA-256", "pack the model again"),
               index, &Affected::files);
        }
      };
    });
  }

  void RunAll(std::span<const Check> checks) {
    ParallelFor(checks.size(), job_.threads, [&](size_t index) {
      try {
        checks[index].run(from_source_);
      } catch (const Error& damage) {
        damage.RethrowUnless(kDamage);
        Add(runtime_.Explain(damage), checks[index].is_of_redundancy);
      }
      job_.done_bytes += checks[index].bytes;
    });
  }

 private:
  void Note(const Error& damage, size_t index, std::set<size_t> Affected::*kind) {
    const Lock lock(mutex_);
    (by_message_[runtime_.Explain(damage)].*kind).insert(index);
  }

  // Returns nullopt, and records the damage, if any of the range is damaged.
  std::optional<Pieces> Read(std::span<const SourcePtr> sources, size_t index, Extent extent,
                             std::set<size_t> Affected::*kind) {
    bool is_damaged = false;
    ReadOptions options = from_source_;
    options.on_damage = [&](const Error& damage, uint64_t) {
      is_damaged = true;
      Note(damage, index, kind);
    };
    Pieces pieces;
    sources[index]->Read(extent, pieces, options);
    return is_damaged ? std::nullopt : std::optional(std::move(pieces));
  }

  const Runtime& runtime_;
  Job& job_;
  ReadOptions from_source_;
  mutable Mutex mutex_;
  std::map<std::string, Affected, decltype(&NaturalLess)> by_message_ GUARDED_BY(mutex_){NaturalLess};
};

// The distinct files of a folder. A file with several names appears once.
struct CheckedFiles {
  explicit CheckedFiles(const FolderPtr& folder) {
    std::map<const Source*, size_t> positions;
    for (const FolderEntry& entry : folder ? folder->Walk() : std::vector<FolderEntry>()) {
      if (entry.is_folder) continue;
      const SourcePtr content = folder->Open(entry.name);
      const auto [position, is_new] = positions.try_emplace(content.get(), contents.size());
      if (is_new) {
        contents.push_back(content);
        names.emplace_back();
        if (entry.sha256) hashes.push_back(*entry.sha256);
      }
      names[position->second].push_back(entry.name);
    }
  }

  std::vector<SourcePtr> contents;
  std::vector<std::vector<std::string>> names;
  std::vector<Digest> hashes;
};

uint64_t SizeOf(std::span<const SourcePtr> sources) {
  uint64_t total = 0;
  for (const SourcePtr& source : sources) total += source->size();
  return total;
}

}  // namespace

std::vector<SourcePtr> DataNotCoveredBy(std::span<const SourcePtr> files, const Model& model) {
  std::set<const Source*> covered;
  for (const SourcePtr& file : files) covered.insert(file.get());
  std::vector<SourcePtr> sources = DataOf(model.tensors);
  // With no `files`, no tensor can be covered. Skip the loop, which can be slow: for a distributed checkpoint,
  // VisitBacking opens every stored piece of every tensor, on a single thread.
  if (covered.empty()) return sources;
  const SourcePtr nothing = Zeros(0);
  for (SourcePtr& data : sources) {
    bool is_covered = true;
    data->VisitBacking({0, data->size()},
                       [&](const Source& backing, Extent) { is_covered &= covered.contains(&backing); });
    if (is_covered) data = nothing;
  }
  return sources;
}

std::vector<Damage> Verify(const Model& model, const Provenance& provenance, const Runtime& runtime, Job& job,
                           std::span<const SourcePtr> sound_files) {
  // Choose the files to read in full. For a pack, read every packed file. If a packed file is itself an archive, the
  // pack's checksums cover its contents too. For a model in an archive such as a zip, read the files that are not
  // tensors. Do not read a server's files in full, since they have no checksums to verify.
  const CheckedFiles files(provenance.storage == Provenance::Storage::kPack ? provenance.originals
                                                                            : model.other_members);
  std::vector<SourcePtr> covered = files.contents;
  covered.insert(covered.end(), sound_files.begin(), sound_files.end());
  std::vector<SourcePtr> tensors = DataNotCoveredBy(covered, model);
  job.total_bytes += SizeOf(files.contents) + SizeOf(tensors);
  for (const auto* checks : {&model.checks, &provenance.checks}) {
    for (const Check& check : *checks) job.total_bytes += check.bytes;
  }

  Findings findings(runtime, job);
  if (files.hashes.size() == files.contents.size()) {
    findings.ReadAndHash(files.contents, files.hashes);
  } else {
    findings.ReadAll(files.contents, &Findings::Affected::files);
  }
  if (!findings.by_message().empty()) {  // A file is damaged, so read all the tensors to find which are affected.
    job.total_bytes += model.tensor_bytes() - SizeOf(tensors);
    tensors = DataOf(model.tensors);
  }
  findings.ReadAll(tensors, &Findings::Affected::tensors);
  findings.RunAll(model.checks);
  findings.RunAll(provenance.checks);
  for (const std::string& message : provenance.healed()) findings.Add(message, true);
  for (const Skipped& skipped : model.skipped) {
    if (Violates(skipped, Need::kNothingLost)) findings.Add(Printable(skipped.name + " is lost: " + skipped.reason));
  }

  std::vector<Damage> found;
  for (const auto& [message, affected] : findings.by_message()) {
    Damage& damage = found.emplace_back(Damage{.message = message, .is_repairable = affected.is_repairable});
    for (const size_t index : affected.tensors) damage.tensors.push_back(model.tensors[index].name);
    for (const size_t index : affected.files) std::ranges::copy(files.names[index], std::back_inserter(damage.files));
  }
  return found;
}

}  // namespace tensormount
