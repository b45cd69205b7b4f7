#include "store/survey.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "open/scan.h"
#include "ops/find_tensors.h"
#include "output/disk.h"
#include "pack/write/estimate.h"
#include "source/local.h"
#include "source/wrapper.h"
#include "store/eligibility.h"
#include "store/stored_tensors.h"

namespace tensormount::store {
namespace {

using pack::SketchedFile;

// Simulates shrinking the files one after another. `catalogue_` identifies each file by a number: the files that are
// already in the store come first, and then the files to be shrunk.
class Surveyor {
 public:
  Surveyor(Survey& survey, const Store& store, std::optional<uint32_t> parity, const Runtime& runtime, Job& job)
      : survey_(survey), store_(store), parity_(parity), runtime_(runtime.StartIsolated(true)), job_(job) {}

  void Add(const FoundFile& file) {
    const auto leave = [&](std::string reason) {
      survey_.found.left_alone.push_back(LeftAlone::Of(file, std::move(reason)));
    };
    if (std::optional<std::string> reason = ReasonToSkip(file)) return leave(*std::move(reason));
    std::optional<pack::FileToPack> model;
    try {
      model = OpenToPack(file, *runtime_);
    } catch (const Error& failure) {
      if (failure.details().system_code != 0) throw;
      failure.RethrowUnless(kProblemWithFile);
      if (failure.Is(kDamage)) RequirePublishedHash(file);
      return leave(failure.kind() == kAbsent ? "it cannot be read without other files"
                                             : "it does not open: " + runtime_->Explain(failure));
    }
    if (!model) {
      if (HasModelsName(file)) RequirePublishedHash(file);
      return leave(IsCompressed(file) ? "it is compressed already" : "it is not in a supported model format");
    }
    if (!survey_.index) ReadStore();
    Estimate(file, SketchedFile::Of(*model, job_));
  }

  // Sorts the files by descending precision. A quantised model then comes after the more precise copies of its weights,
  // which can serve as its delta bases.
  std::vector<FoundFile> HighestPrecisionFirst(std::vector<FoundFile> files) const {
    if (files.size() < 2) return files;
    std::map<Path, double> bits;
    for (const FoundFile& file : files) {
      try {
        if (ReasonToSkip(file)) continue;
        if (const auto model = OpenToPack(file, *runtime_)) bits[file.path()] = pack::MeanBitsOf(*model, job_.read);
      } catch (const Error&) {
        // Ignore the error here. The method `Add` reports it when it reaches this file.
      }
    }
    std::ranges::stable_sort(files, std::greater(), [&](const FoundFile& file) { return bits[file.path()]; });
    return files;
  }

  // Turns `drafts_` into the survey's tasks, leaving out the files that would save too little. Files are judged from
  // last to first, because a file that hardly shrinks may still be worth packing as the delta base of later files.
  void DropSmallGains() {
    std::vector<bool> is_kept(drafts_.size());
    for (size_t index = drafts_.size(); index-- > 0;) {
      const Draft& draft = drafts_[index];
      is_kept[index] = IsWorthwhile(draft.task, draft.task.estimate);
      for (size_t base = 0; is_kept[index] && base < draft.bases.size(); ++base) {
        if (draft.bases[base] >= stored_.size())
          DraftOf(draft.bases[base]).task.saving_as_base += draft.saved_bytes[base];
      }
    }
    std::vector<size_t> task_indexes(drafts_.size());
    for (size_t index = 0; index < drafts_.size(); ++index) {
      Draft& draft = drafts_[index];
      Task& task = draft.task;
      if (!is_kept[index]) {
        survey_.found.left_alone.push_back(LeftAlone::Of(task.file, SmallGain(task, task.estimate)));
        continue;
      }
      for (size_t base = 0; base < draft.bases.size(); ++base) {
        const uint32_t number = draft.bases[base];
        if (number < stored_.size()) {
          task.bases.emplace_back(stored_[number]);
        } else if (is_kept[number - stored_.size()]) {
          task.bases.emplace_back(task_indexes[number - stored_.size()]);
        } else {
          task.estimate += draft.saved_bytes[base];
        }
      }
      task_indexes[index] = survey_.tasks.size();
      survey_.tasks.push_back(std::move(task));
    }
  }

 private:
  // A task that may still be dropped for saving too little.
  struct Draft {
    Task task;
    std::vector<uint32_t> bases;        // The file's delta bases, by their numbers in `catalogue_`.
    std::vector<uint64_t> saved_bytes;  // The bytes that each of `bases` saves.
    // The delta chain depth of each of the file's `SketchedFile::units` (roughly, its tensors). Only these depths are
    // kept, because the samples of all the files would not fit in memory. Reopen samples the file again when needed.
    std::vector<uint8_t> costs;
  };

  Draft& DraftOf(uint32_t number) { return drafts_[number - stored_.size()]; }

  SourcePtr Open(const FoundFile& file) const {
    return LocalFolder(file.path().parent_path(), *runtime_)->Open(file.path().filename());
  }
  bool IsCompressed(const FoundFile& file) const { return IsWrapped(Open(file)) || pack::IsPack(*Open(file)); }

  bool HasModelsName(const FoundFile& file) const {
    const Path& path = file.symlinks.empty() ? file.path() : file.symlinks.front();
    return IsUnrecognisableModel(*LocalFolder(path.parent_path(), *runtime_), path.filename());
  }

  // Throws if the file does not match the hash that its downloader recorded. Of the files that `shrink` skips, only
  // those that look damaged get this check, because hashing them all would make every run slow.
  void RequirePublishedHash(const FoundFile& file) const {
    const std::vector<PublishedHash> hashes = PublishedHashesOf(file);
    if (hashes.empty()) return;
    Job uncounted{job_.read};
    hashes.front().Check(*Open(file), uncounted);
  }

  void ReadStore() {
    PackIndex& index = survey_.index.emplace(store_);
    std::set<Digest> indexed;
    for (const IndexedPack& pack : index.packs()) indexed.insert(pack.sha256);
    for (const Digest& sha256 : store_.List()) {
      try {
        if (!indexed.contains(sha256)) index.Add(IndexedPack::Of(sha256, store_, *runtime_));
        indexed.insert(sha256);
      } catch (const Error& failure) {
        failure.RethrowUnless(kAbsentOrDamaged);
        if (store_.HasPack(sha256)) ReportUnreadablePack(sha256, failure);
      }
    }
    for (const IndexedPack& pack : index.packs()) {
      catalogue_.Add(stored_.size(), pack.summary);
      stored_.push_back(pack.sha256);
      for (const Digest& base : pack.bases) {
        if (!indexed.contains(base)) survey_.lost_bases.insert(base);
      }
    }
  }

  // Warns about a pack that does not open. A missing delta base may be the cause, so this also adds all of the pack's
  // bases to `lost_bases`.
  void ReportUnreadablePack(const Digest& sha256, const Error& failure) {
    runtime_->Warn(runtime_->Explain(failure));
    const std::optional<pack::Manifest> manifest =
        UnlessDamaged([&] { return store_.ReadManifest(sha256, *runtime_); });
    if (!manifest) return;
    for (const pack::Manifest::BaseFile& base : manifest->base_files) survey_.lost_bases.insert(base.sha256);
  }

  // Opens and samples the file that has this number in `catalogue_`. Returns nullopt if the file has been removed or
  // changed.
  std::optional<SketchedFile> Reopen(uint32_t number) try {
    if (number < stored_.size()) return SketchStoredFile(store_.Open(stored_[number], *runtime_), *runtime_);
    const Draft& draft = DraftOf(number);
    const std::optional<pack::FileToPack> model = OpenToPack(draft.task.file, *runtime_);
    if (!model) return std::nullopt;
    SketchedFile file = SketchedFile::Of(*model, job_);
    if (file.units.size() != draft.costs.size()) return std::nullopt;
    for (size_t unit = 0; unit < draft.costs.size(); ++unit) file.units[unit].depth = draft.costs[unit];
    return file;
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsentOrDamaged, kTemporary});
    return std::nullopt;
  }

  uint32_t ParityFor(const FoundFile& file) const {
    if (parity_) return *parity_;
    const FoundFolder* in = survey_.found.FolderContaining(file.path());
    return (in != nullptr ? in->folder.ReadSettings() : FolderSettings()).parity;
  }

  void Estimate(const FoundFile& found, SketchedFile file) {
    const std::optional<uint32_t> twin = catalogue_.FindTwin(file);
    std::map<uint32_t, std::optional<SketchedFile>> opened;
    const auto open = [&](uint32_t number) {
      const auto [place, is_new] = opened.try_emplace(number);
      if (is_new) place->second = Reopen(number);
      return place->second ? &*place->second : nullptr;
    };
    std::vector<uint32_t> numbers = catalogue_.ChooseBases(file, open, job_.read);
    if (twin) {
      std::erase(numbers, *twin);
      numbers.insert(numbers.begin(), *twin);
    }
    Draft draft{{.file = found, .may_be_stored = twin.has_value()}};
    std::vector<SketchedFile> bases;
    for (const uint32_t number : numbers) {
      SketchedFile* base = open(number);
      if (base == nullptr) continue;
      // `twin` is probably an identical file, and identical files share one pack. Sharing works even if the twin's
      // delta chains are already at the depth limit. Reset their depths, so that the estimate ignores that limit.
      if (number == twin) {
        for (SketchedFile::Unit& unit : base->units) unit.depth = 1;
      }
      bases.push_back(std::move(*base));
      draft.bases.push_back(number);
    }
    std::optional<pack::SizeEstimate> estimate = UnlessDamaged([&] { return pack::EstimateSize(file, bases, job_); });
    if (!estimate) {
      draft.bases.clear();
      estimate = pack::EstimateSize(file, {}, job_);
    }
    draft.task.estimate =
        DiskUsageFor(estimate->size + (twin ? 0 : estimate->size * ParityFor(found) / 100)) + kRecordDiskUsage;
    draft.saved_bytes = estimate->saved_bytes;
    for (const SketchedFile::Unit& unit : file.units) draft.costs.push_back(unit.depth);
    for (const uint32_t number : catalogue_.FindCoarserForms(file)) {
      if (number < stored_.size()) draft.task.lower_precision_forms.push_back(stored_[number]);
    }
    if (!twin) catalogue_.Add(stored_.size() + drafts_.size(), pack::Summary::Of(file));
    drafts_.push_back(std::move(draft));
  }

  Survey& survey_;
  const Store& store_;
  const std::optional<uint32_t> parity_;
  const RuntimePtr runtime_;
  Job& job_;
  pack::Catalogue catalogue_;
  std::vector<Digest> stored_;
  std::vector<Draft> drafts_;
};

}  // namespace

uint64_t Survey::RoomNeeded(const Store& store) const {
  const dev_t device = LinkStatus(disk::NearestExisting(store.folder())).value().st_dev;
  int64_t growth = 0;
  int64_t most = 0;
  for (const Task& task : tasks) {
    growth += static_cast<int64_t>(task.estimate);
    most = std::max(most, growth);
    if (task.file.status.st_dev == device) growth -= static_cast<int64_t>(DiskUsageOf(task.file.status));
  }
  return most;
}

Survey SurveyFiles(Found found, const Store& store, std::optional<uint32_t> parity, const Runtime& runtime, Job& job) {
  const std::vector<FoundFile> files = std::exchange(found.files, {});
  Survey survey{std::move(found)};
  Surveyor surveyor(survey, store, parity, runtime, job);
  for (const FoundFile& file : files) job.total_bytes += file.status.st_size;
  for (const FoundFile& file : surveyor.HighestPrecisionFirst(files)) {
    survey.found.Attempt(file, [&] { surveyor.Add(file); });
    job.done_bytes += file.status.st_size;
  }
  surveyor.DropSmallGains();
  return survey;
}

bool IsWorthwhile(const Task& task, uint64_t stored_bytes) {
  const auto before = static_cast<double>(DiskUsageOf(task.file.status));
  return before - static_cast<double>(stored_bytes) + static_cast<double>(task.saving_as_base) >= kMinGain * before;
}

std::string SmallGain(const Task& task, uint64_t stored_bytes) {
  const double share = static_cast<double>(stored_bytes) / static_cast<double>(DiskUsageOf(task.file.status) + 1);
  return fmt::format("{} {:.0f}% (about {:.0f}%)", kSmallGain, 100 * kMinGain,
                     std::max(0.0, std::floor(100 - 100 * share)));
}

std::optional<pack::FileToPack> OpenToPack(const FoundFile& found, Runtime& runtime) {
  const Path& path = found.path();
  pack::FileToPack file{.path = path.filename(),
                        .content = LocalFolder(path.parent_path(), runtime)->Open(path.filename()),
                        .origin = found.shown};
  if (FindOwnTensors(file, runtime)) return file;
  // Another file in the same folder may describe this file's tensors. That other file may be shrunk, so open the folder
  // through the mount and not in the store.
  const Path& known_as = found.symlinks.empty() ? found.shown : found.symlinks.front();
  const RuntimePtr unchecked = runtime.StartIsolated(false);
  const FolderPtr folder = LocalFolder(known_as.parent_path(), *unchecked);
  if (folder->Find(known_as.filename()) && FindExternalTensors(file, folder, known_as.filename(), *unchecked))
    return file;
  return std::nullopt;
}

}  // namespace tensormount::store
