#include "store/shrink.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "open/published.h"
#include "output/disk.h"
#include "source/file_identity.h"
#include "store/eligibility.h"
#include "store/folder_request.h"
#include "store/last_prune.h"
#include "store/new_pack.h"
#include "store/replace.h"

namespace tensormount::store {
namespace {

// Starts a `Runtime` that tracks the files that it reads. RequireUnchanged can then detect a write to any of them.
RuntimePtr StartAuditingRuntime(const Runtime& runtime) {
  RuntimeOptions options = runtime.options;
  options.files.audit = true;
  return Runtime::Start(options);
}

// Syncs the pack and every pack that it depends on. Any of them may still be unsynced, if a killed command wrote it or
// the user has just copied it into the store.
void SyncWithBases(const pack::Pack& pack, const Store& store) {
  for (const ModelFile& shard : pack.AllShards()) File(shard.disk_path(), O_RDONLY).Sync();
  disk::Sync(store.packs());
}

// The steps that shrink one file. The caller must hold the store's lock.
class Packing {
 public:
  Packing(const Task& task, const Store& store, uint32_t parity, const Runtime& runtime, Job& job)
      : task_(task),
        store_(store),
        parity_(parity),
        runtime_(runtime),
        job_(job),
        status_(File(task.file.path(), O_PATH | O_NOFOLLOW).Status()) {}

  // Makes sure that the store has an intact pack of the file. Returns nullopt on success, or the reason why the file is
  // not to be shrunk.
  std::optional<std::string> PutInStore(std::span<const Digest> bases, const std::set<Digest>& lost_bases) {
    const FoundFile& found = task_.file;
    if (!HasSameBytes(found.status, status_)) return std::string(kBeingWritten);
    if (std::optional<std::string> reason = ReasonToSkip({found.names, {}, status_})) return reason;
    const RuntimePtr reading = StartAuditingRuntime(runtime_);
    std::optional<pack::FileToPack> file = OpenToPack(found, *reading);
    if (!file) return std::string(kBeingWritten);
    file->stamp = Stamp::Of(status_);

    std::optional<NewPack> pack;
    if (task_.may_be_stored) sha256_ = job_.Sha256Of(*file->content);
    if (!task_.may_be_stored || !store_.HasPack(sha256_)) {
      pack.emplace(store_, *file, bases, parity_, runtime_, job_);
      sha256_ = pack->sha256();
    }
    for (const PublishedHash& hash : PublishedHashesOf(found)) hash.Check(*file->content, sha256_, job_);
    if (store_.HasPack(sha256_) && HasNoDataLoss(store_.Verify(sha256_, runtime_, job_))) {
      pack.reset();
    } else if (store_.HasPack(sha256_) || lost_bases.contains(sha256_)) {
      // The new pack replaces a lost or damaged pack, which may be the delta base of other packs. Write the new pack
      // without bases of its own. It then cannot lengthen those other packs' delta chains, or form a dependency cycle.
      file->max_depth = [](Extent) { return 1; };
      pack.emplace(store_, *file, std::span<const Digest>(), parity_, runtime_, job_);
      if (pack->sha256() != sha256_) FailChanged();
      runtime_.Note(found.shown.native() + " replaces its lost or damaged copy in the store");
    } else if (!IsWorthwhile(task_, pack.value().size())) {
      return SmallGain(task_, pack.value().size());
    }
    reading->files.RequireUnchanged(runtime_.options.stop);
    const uint64_t before = store_.DiskBytes(sha256_);
    is_new_ = !store_.HasPack(sha256_) && !lost_bases.contains(sha256_) && !LinkStatus(store_.RecordPath(sha256_));
    if (is_new_) store_.MarkUnlinked(sha256_);
    for (const Digest& lower_precision : task_.lower_precision_forms) store_.MarkForRecoding(lower_precision);
    if (pack) pack->Commit();
    added_ = std::max(before, store_.DiskBytes(sha256_)) - before;
    const RuntimePtr own = runtime_.StartIsolated(true);
    const pack::Pack stored = store_.Open(sha256_, *own);
    SyncWithBases(stored, store_);
    if (pack) PackIndex::Append(store_, IndexedPack::Of(stored, store_, *own));
    return std::nullopt;
  }

  // Asks the daemon to free the file's uncompressed data and serve the file from its pack. The daemon first checks that
  // the file has not changed since it was packed.
  std::optional<std::string> ReplacePlainFile(const ShrunkFolder& folder) const {
    FolderRequest request{.action = FolderRequest::Action::kShrink, .sha256 = sha256_, .status = status_};
    request.status.st_atim = task_.file.status.st_atim;  // The atime from before `shrink` sampled the file.
    return AskDaemon(folder, request, task_.file.path());
  }

  // Avoids a needless prune after this file has been shrunk. Each prune saves a checksum of the store's file names, and
  // the next prune is skipped if the checksum still matches. Adding a file creates nothing to prune, so this adds the
  // file and its pack to the saved checksum.
  void UpdatePruneChecksum() const {
    NamesChecksum names = NamesChecksum::AtLastPrune(store_);
    if (is_new_) names.TogglePack(sha256_);
    names.ToggleFile(HeldFile::KeyAt(task_.file.path()).value_or(""));
    names.Save(store_);
  }

  Shrunk outcome() const { return {task_.file, added_ + kRecordDiskUsage, sha256_}; }

 private:
  static bool HasNoDataLoss(const std::vector<Damage>& damage) {
    return std::ranges::all_of(damage, &Damage::is_repairable);
  }

  [[noreturn]] void FailChanged() const { FailChangedMeanwhile(task_.file.shown.native()); }

  const Task& task_;
  const Store& store_;
  const uint32_t parity_;
  const Runtime& runtime_;
  Job& job_;
  const struct stat status_;
  Digest sha256_{};
  bool is_new_ = false;  // True if the store had no trace of a file with this content before.
  uint64_t added_ = 0;   // The bytes by which the store has grown.
};

// Shrinks the files in a Survey's `tasks` in order, as far as the free space allows.
class Shrinker {
 public:
  Shrinker(const Survey& survey, const Store& store, const Runtime& runtime, Job& job)
      : survey_(survey), store_(store), runtime_(runtime), job_(job), stored_(survey.tasks.size()) {
    static_cast<Problems&>(report_) = survey.found;
  }

  ShrinkReport Run() && {
    // A file whose pack does not fit now is retried at the end, after the other files have freed their space.
    std::vector<size_t> later;
    for (size_t index = 0; index < survey_.tasks.size(); ++index) {
      report_.Attempt(survey_.tasks[index].file, [&] {
        if (Fits(index)) {
          Shrink(index);
        } else {
          later.push_back(index);
        }
      });
    }
    std::ranges::stable_sort(later, {}, [&](size_t index) { return survey_.tasks[index].estimate; });
    for (const size_t index : later) {
      report_.Attempt(survey_.tasks[index].file, [&] {
        if (!Fits(index)) FailNoRoom(index);
        Shrink(index);
      });
    }
    return std::move(report_);
  }

 private:
  bool Fits(size_t index) const { return survey_.tasks[index].estimate <= disk::FreeBytes(store_.packs()); }

  [[noreturn]] void FailNoRoom(size_t index) const {
    throw Error(kTemporary, survey_.tasks[index].file.shown.native(),
                fmt::format("its pack needs about {}, and the store's disk has {} free",
                            HumanSize(survey_.tasks[index].estimate), HumanSize(disk::FreeBytes(store_.packs()))),
                {"free some space, or choose another disk with ", Term::kStoreOption});
  }

  std::vector<Digest> BasesOf(const Task& task) const {
    std::vector<Digest> bases;
    for (const auto& base : task.bases) {
      const auto* digest = std::get_if<Digest>(&base);
      const std::optional<Digest> sha256 = digest != nullptr ? *digest : stored_[std::get<size_t>(base)];
      if (sha256) bases.push_back(*sha256);
    }
    return bases;
  }

  void Shrink(size_t index) {
    const Task& task = survey_.tasks[index];
    job_.done_bytes = done_;
    done_ += kShrinkPasses * task.file.status.st_size;
    const ShrunkFolder& folder = survey_.found.FolderContaining(task.file.path())->folder;
    const File lock = store_.Lock(runtime_);
    Packing packing(task, store_, folder.ReadSettings().parity, runtime_, job_);
    std::optional<std::string> reason = packing.PutInStore(BasesOf(task), survey_.lost_bases);
    if (!reason) reason = packing.ReplacePlainFile(folder);
    if (reason) {
      report_.left_alone.push_back(LeftAlone::Of(task.file, *std::move(reason)));
      return;
    }
    packing.UpdatePruneChecksum();
    report_.shrunk.push_back(packing.outcome());
    stored_[index] = report_.shrunk.back().sha256;
  }

  const Survey& survey_;
  const Store& store_;
  const Runtime& runtime_;
  Job& job_;
  std::vector<std::optional<Digest>> stored_;  // For each task, the file's hash once it has been shrunk.
  uint64_t done_ = 0;
  ShrinkReport report_;
};

}  // namespace

ShrinkReport EstimateReport(const Survey& survey) {
  ShrinkReport report{survey.found};
  for (const Task& task : survey.tasks) report.shrunk.push_back({task.file, task.estimate});
  return report;
}

ShrinkReport Shrink(const Survey& survey, const Store& store, const Runtime& runtime, Job& job) {
  if (store.Exists()) {
    const File lock = store.Lock(runtime);
    store.RemoveUnfinished();
    if (survey.index) survey.index->Save();
  }
  return Shrinker(survey, store, runtime, job).Run();
}

}  // namespace tensormount::store
