#include "store/shrink.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "open/published.h"
#include "output/disk.h"
#include "source/file_identity.h"
#include "store/eligibility.h"
#include "store/new_pack.h"
#include "store/relink.h"
#include "store/swap.h"
#include "store/vouch.h"

namespace tensormount::store {
namespace {

RuntimePtr StartAuditing(const Runtime& runtime) {
  RuntimeOptions options = runtime.options;
  options.files.audit = true;
  return Runtime::Start(options);
}

// One file's way into the store. It needs the store's lock.
class Move {
 public:
  Move(const Task& task, const Store& store, const Runtime& runtime, Job& job)
      : task_(task),
        store_(store),
        runtime_(runtime),
        job_(job),
        original_(task.file.path(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK),
        status_(original_.Status()),
        reading_(StartAuditing(runtime)) {}

  // Returns why not, if the file is to stay as it is.
  std::optional<std::string> PutInStore(std::span<const Digest> bases, const std::set<Digest>& lost_bases) {
    const FoundFile& found = task_.file;
    if (!HasSameBytes(found.status, status_)) return std::string(kBeingWritten);
    if (std::optional<std::string> reason = WhyNotNow({found.names, {}, status_})) return reason;
    std::optional<pack::FileToPack> file = OpenToPack(found.path(), *reading_);
    if (!file) return std::string(kBeingWritten);
    content_ = file->content;
    file->stamp = Stamp::Of(status_);

    std::optional<NewPack> pack;
    if (task_.may_be_stored) sha256_ = job_.Sha256Of(*file->content);
    if (!task_.may_be_stored || !store_.HasPack(sha256_))
      sha256_ = pack.emplace(store_, *file, bases, 0, runtime_, job_).sha256();
    for (const PublishedHash& hash : PublishedHashesOf(found)) hash.Check(*file->content, sha256_, job_);
    if (store_.HasPack(sha256_) && IsSound(store_.Verify(sha256_, runtime_, job_))) {
      pack.reset();
    } else if (store_.HasPack(sha256_) || lost_bases.contains(sha256_)) {
      // Others may rest on it, and then it must be no deeper than it was, and not rest on them.
      file->highest_cost = [](Extent) { return 1; };
      if (pack.emplace(store_, *file, std::span<const Digest>(), 0, runtime_, job_).sha256() != sha256_) FailChanged();
      runtime_.Note(found.path().native() + " takes the place of its lost or damaged copy in the store");
    } else if (!IsWorthwhile(task_, pack.value().size())) {
      return SmallGain(task_, pack.value().size());
    }
    const uint64_t before = store_.DiskBytes(sha256_);
    WriteRecord();  // First, so that a pack without one means that it was lost.
    if (pack) pack->Commit();
    added_ = std::max(before, store_.DiskBytes(sha256_)) - before;
    return std::nullopt;
  }

  Shrunk SwapForLinks() {
    const std::vector<Path>& names = task_.file.names;
    Vouch(store_, LinkFor(names.front()), status_.st_size, runtime_, job_);
    const ReadLease lease(original_);
    reading_->files.RequireUnchanged(runtime_.options.stop);
    if (original_.Status().st_ctim != status_.st_ctim) FailChanged();
    for (const Path& name : names) {
      RequireServed(LinkFor(name), status_.st_size);
      PutLink(name, LinkFor(name), {.stamp = Stamp::Of(status_), .group = status_.st_gid}, [&](const Path& path) {
        const std::optional<struct stat> there = LinkStatus(path);
        return there && HasSameBytes(status_, *there) && lease.writers() != ReadLease::Writers::kSome;
      });
      if (const std::optional<struct stat> link = LinkStatus(name)) added_ += BlocksOf(*link);
    }
    return {task_.file, added_, sha256_};
  }

 private:
  static bool IsSound(const std::vector<Damage>& damage) { return std::ranges::all_of(damage, &Damage::is_repairable); }

  Link LinkFor(const Path& path) const { return {store_.folder(), sha256_, path.filename()}; }

  [[noreturn]] void FailChanged() const { FailChangedMeanwhile(original_.name()); }

  void WriteRecord() {
    std::optional<Record> record = store_.ReadSavedRecord(sha256_);
    if (!record)
      record =
          UnlessDamaged([&] { return store_.ReadRecord(sha256_, *reading_); }).value_or(Record{.is_rebuilt = true});
    if (!record) record.emplace();
    record->size = status_.st_size;
    struct stat status = status_;
    status.st_atim = task_.file.status.st_atim;  // As it was before the survey.
    for (const Path& name : task_.file.names) {
      Origin origin = Origin::Of(name, original_, status);
      if (task_.file.names.size() > 1) origin.hard_link_set = task_.file.path();
      if (!task_.file.symlinks.empty()) origin.alias = task_.file.symlinks.front();
      record->Add(std::move(origin));
    }
    store_.Write(sha256_, *record);
  }

  const Task& task_;
  const Store& store_;
  const Runtime& runtime_;
  Job& job_;
  const File original_;
  const struct stat status_;
  const RuntimePtr reading_;  // For the original alone, so that what it audits is checked at the last moment.
  SourcePtr content_;         // Held, since only a file that is still open is audited.
  Digest sha256_{};
  uint64_t added_ = 0;
};

class Shrinker {
 public:
  Shrinker(const Survey& survey, const Store& store, const Runtime& runtime, Job& job)
      : survey_(survey), store_(store), runtime_(runtime), job_(job), stored_(survey.tasks.size()) {
    static_cast<Omissions&>(report_) = survey.found;
  }

  ShrinkReport Run() && {
    for (const FoundLink& link : survey_.found.links) report_.Attempt(link.path, [&] { Adopt(link); });
    // One that does not fit may, once the others have given their space back.
    std::vector<size_t> later;
    for (size_t index = 0; index < survey_.tasks.size(); ++index) {
      report_.Attempt(survey_.tasks[index].file.path(), [&] { Fits(index) ? Shrink(index) : later.push_back(index); });
    }
    std::ranges::stable_sort(later, {}, [&](size_t index) { return survey_.tasks[index].estimate; });
    for (const size_t index : later) {
      report_.Attempt(survey_.tasks[index].file.path(), [&] { Fits(index) ? Shrink(index) : FailNoRoom(index); });
    }
    return std::move(report_);
  }

 private:
  void Adopt(const FoundLink& link) {
    switch (AdoptLink(link, store_, runtime_, job_)) {
      case Adoption::kKnown:
        ++report_.earlier_links;
        break;
      case Adoption::kRelinked:
        report_.relinked.push_back(link.path);
        break;
      case Adoption::kOfAnotherStore:
        report_.left_alone.push_back({link.path, 0, "it is in another store, " + link.link.store.native()});
        break;
    }
  }

  bool Fits(size_t index) const { return survey_.tasks[index].estimate <= disk::FreeBytes(store_.packs()); }

  [[noreturn]] void FailNoRoom(size_t index) const {
    throw Error(kTemporary, survey_.tasks[index].file.path().native(),
                fmt::format("its pack needs about {}, and the store's disk has {} free",
                            HumanSize(survey_.tasks[index].estimate), HumanSize(disk::FreeBytes(store_.packs()))),
                {"free some space, or choose another disk with ", Term::kStoreOption});
  }

  std::vector<Digest> BasesOf(const Task& task) const {
    std::vector<Digest> bases;
    for (const auto& base : task.bases) {
      const auto* digest = std::get_if<Digest>(&base);
      if (const auto sha256 = digest != nullptr ? *digest : stored_[std::get<size_t>(base)]) bases.push_back(*sha256);
    }
    return bases;
  }

  void Shrink(size_t index) {
    const Task& task = survey_.tasks[index];
    const Path& path = task.file.path();
    job_.done_bytes = std::exchange(done_, done_ + kShrinkPasses * task.file.status.st_size);
    const File lock = store_.Lock(runtime_);
    if (const std::optional<Link> link = Link::At(path)) {  // Another command was quicker.
      stored_[index] = link->sha256;
      ++report_.earlier_links;
      return;
    }
    if (!linkable_devices_.contains(task.file.status.st_dev)) RequireLinksPossible(path);
    linkable_devices_.insert(task.file.status.st_dev);
    Move move(task, store_, runtime_, job_);
    if (std::optional<std::string> reason = move.PutInStore(BasesOf(task), survey_.lost_bases)) {
      report_.left_alone.push_back(LeftAlone::Of(task.file, *std::move(reason)));
      return;
    }
    stored_[index] = report_.shrunk.emplace_back(move.SwapForLinks()).sha256;
  }

  const Survey& survey_;
  const Store& store_;
  const Runtime& runtime_;
  Job& job_;
  std::vector<std::optional<Digest>> stored_;  // By task.
  std::set<dev_t> linkable_devices_;
  uint64_t done_ = 0;
  ShrinkReport report_;
};

}  // namespace

ShrinkReport Foresee(const Survey& survey) {
  ShrinkReport report{survey.found};
  report.earlier_links = survey.found.links.size();
  for (const Task& task : survey.tasks) report.shrunk.push_back({task.file, task.estimate});
  return report;
}

ShrinkReport Shrink(const Survey& survey, const Store& store, const Runtime& runtime, Job& job) {
  if (store.Exists()) {
    const File lock = store.Lock(runtime);
    store.RemoveUnfinished();
  }
  return Shrinker(survey, store, runtime, job).Run();
}

}  // namespace tensormount::store
