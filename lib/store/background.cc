#include "store/background.h"

#include <fcntl.h>

#include <thread>

#include "base/system.h"
#include "output/disk.h"
#include "store/eligibility.h"
#include "store/folder_request.h"
#include "store/reclaim_space.h"
#include "store/shrink.h"

namespace tensormount::store {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

class BackgroundWork {
 public:
  BackgroundWork(const ShrunkFolder& folder, Runtime& runtime)
      : folder_(folder), store_(folder.store()), runtime_(runtime) {}

  void Run() {
    for (; !runtime_.options.stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      if (Clock::now() < next_poll_) continue;
      next_poll_ = Clock::now() + std::chrono::milliseconds(500);
      Try([&] { PruneIfChanged(); });
      Try([&] { ShrinkIfDue(); });
    }
  }

 private:
  // Identifies one state of a file (inode number and ctime), so that a skipped file is tried again once it changes.
  using Version = std::tuple<ino_t, time_t, long>;
  static Version VersionOf(const FoundFile& file) {
    return {file.status.st_ino, file.status.st_ctim.tv_sec, file.status.st_ctim.tv_nsec};
  }

  void Try(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& failure) {
      runtime_.Warn(runtime_.Explain(failure));
      next_poll_ = Clock::now() + seconds(30);
    }
  }

  void PruneIfChanged() {
    const timespec changed = File(folder_.held(), O_PATH).Status().st_mtim;
    // Timestamps are coarse. If the mtime is recent, a second change may have happened without altering the mtime.
    const bool is_recent = std::abs(time(nullptr) - changed.tv_sec) < 2;
    if (changed == pruned_at_ && !is_recent) return;
    if (folder_.mount_point()) AskDaemon(folder_, {.action = FolderRequest::Action::kSweep}, folder_.tree());
    Job job{{.stop = runtime_.options.stop}};
    ReclaimSpaceIfNeeded(store_, *runtime_.StartIsolated(true), job);
    pruned_at_ = changed;
  }

  void ShrinkIfDue() {
    const std::optional<seconds> after = folder_.ReadSettings().after;
    if (Clock::now() < walked_at_ + std::clamp(after.value_or(seconds::max()) / 4, seconds(1), seconds(60))) return;
    walked_at_ = Clock::now();
    if (!folder_.mount_point()) return;
    AskDaemon(folder_, {.action = FolderRequest::Action::kSweep}, folder_.tree());
    if (!after) return;
    if (Clock::now() > retry_skipped_at_) {
      // Retry the skipped files. By now the disk may have more room, or the store may have gained a similar model to
      // use as a delta base.
      skipped_.clear();
      small_gains_.clear();
      retry_skipped_at_ = Clock::now() + std::chrono::hours(6);
    }
    const File lock = folder_.LockForPacking(runtime_);
    Found found = FindWaitingFiles(folder_, runtime_);
    SkipFoldersUsedAsCwd(found);
    std::erase_if(found.files, [&](const FoundFile& file) {
      const seconds age(time(nullptr) - file.status.st_ctim.tv_sec);
      return age <= *after || skipped_.contains(VersionOf(file));
    });
    // A file that compressed too poorly on its own is tried again whenever a new file appears. The new file may hold
    // the same weights in another precision, and then the two compress well together.
    const auto is_new = [&](const FoundFile& file) { return !small_gains_.contains(VersionOf(file)); };
    if (std::ranges::any_of(found.files, is_new)) ShrinkAll(found);
  }

  void ShrinkAll(const Found& found) {
    Job job{{.stop = runtime_.options.stop}, runtime_.threads};
    const ShrinkReport report = Shrink(SurveyFiles(found, store_, std::nullopt, runtime_, job), store_, runtime_, job);
    std::set<Path> not_to_retry, small_gains;
    for (const LeftAlone& one : report.left_alone) {
      if (one.reason == kBeingWritten || one.reason == kInUse) continue;
      if (one.reason.starts_with(kSmallGain)) {
        small_gains.insert(one.path);
      } else {
        not_to_retry.insert(one.path);
      }
    }
    for (const Failure& failure : report.failures) {
      not_to_retry.insert(failure.path);
      try {
        std::rethrow_exception(failure.cause);
      } catch (const Error& cause) {
        runtime_.Warn("cannot shrink " + failure.path.native() + ": " + runtime_.Explain(cause));
      }
    }
    for (const FoundFile& file : found.files) {
      if (not_to_retry.contains(file.shown)) skipped_.insert(VersionOf(file));
      if (small_gains.contains(file.shown)) small_gains_.insert(VersionOf(file));
    }
    // A file's pack may have been written even though the file was not shrunk. Force a prune to remove such packs.
    if (report.shrunk.size() < found.files.size()) pruned_at_ = {};
  }

  const ShrunkFolder& folder_;
  const Store store_;
  Runtime& runtime_;
  Clock::time_point next_poll_;
  Clock::time_point walked_at_ = Clock::now();
  Clock::time_point retry_skipped_at_;
  timespec pruned_at_{};           // The mtime of the folder's held/ directory at the last prune.
  std::set<Version> skipped_;      // Files that failed, or cannot be shrunk.
  std::set<Version> small_gains_;  // Files for which shrinking would save too little space.
};

}  // namespace

Found FindWaitingFiles(const ShrunkFolder& folder, const Runtime& runtime) {
  const FolderSettings settings = folder.ReadSettings();
  const Path point = folder.mount_point().value_or(settings.path);
  Found found = FindFilesIn({folder, point, true}, runtime);
  SkipExcluded(found, point, settings.exclude);
  std::erase_if(found.files, [&](const FoundFile& file) {
    return !IsWithin(file.path(), folder.tree()) ||
           settings.restored.contains({file.status.st_ino, file.status.st_mtim.tv_sec});
  });
  return found;
}

bool AllowsBackgroundShrinking(const Path& path) {
  return !IsNetworkFilesystem(File(disk::NearestExisting(path), O_PATH).FilesystemType());
}

void RunBackgroundShrinking(const ShrunkFolder& folder, Runtime& runtime) { BackgroundWork(folder, runtime).Run(); }

}  // namespace tensormount::store
