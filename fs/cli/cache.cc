#include <fmt/core.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/cache_folder.h"
#include "cache/writer_process.h"
#include "cli/common.h"
#include "cli/print.h"
#include "ops/caching.h"

namespace tensormount {
namespace {

CacheFolder FolderOf(const Arguments& arguments) {
  const std::optional<Path>& path = arguments.settings.runtime.cache.folder;
  if (!path) throw UsageError("-o cache=off", "this command works on the cache", "leave it out");
  return CacheFolder(*path);
}

// Calls `work` with SOURCE open. The runtime is gone on return, since a process may open LMDB only once.
auto WithModel(const Arguments& arguments, CacheOptions::Filling filling, const auto& work) {
  RuntimeOptions options = arguments.settings.runtime;
  options.cache.filling = filling;
  Runtime runtime(options);
  return work(*OpenSource(arguments.source, arguments.settings, runtime), runtime);
}

template <typename Work>
void WithStore(const Arguments& arguments, const Work& work) {
  const CacheFolder folder = FolderOf(arguments);
  try {
    if (folder.HasStore()) work(*folder.Open(arguments.settings.runtime.cache.disk_bytes));
  } catch (const lmdb::Failure& failure) {
    throw Error(folder.path().string(), fmt::format("cannot use the cache: {}", failure.what()),
                "run `tensormount cache clear`");
  }
}

void Report(const Arguments& arguments, const std::optional<CacheShare>& share) {
  Store::Usage usage;
  WithStore(arguments, [&](const Store& store) { usage = store.Measure(); });
  const std::string folder = FolderOf(arguments).path();
  const uint64_t limit = arguments.settings.runtime.cache.disk_bytes;
  if (arguments.json) {
    Json json = {{"folder", folder}, {"bytes", usage.bytes}, {"limit", limit}, {"file_bytes", usage.file_bytes}};
    if (share) json["source"] = {{"cached_bytes", share->cached_bytes}, {"cacheable_bytes", share->cacheable_bytes}};
    Print(Indented(json));
    return;
  }
  Print(fmt::format("{}: {} of {} used, in a file of {}\n", Printable(folder), HumanSize(usage.bytes), HumanSize(limit),
                    HumanSize(usage.file_bytes)));
  if (!share) return;
  Print(share->cacheable_bytes == 0 ? fmt::format("{}: read straight from its files, so nothing to cache\n",
                                                  Printable(arguments.shown_source()))
                                    : fmt::format("{}: {} of {} cached\n", Printable(arguments.shown_source()),
                                                  HumanSize(share->cached_bytes), HumanSize(share->cacheable_bytes)));
}

}  // namespace

ExitStatus RunCacheInfo(const Arguments& arguments) {
  std::optional<CacheShare> share;
  if (!arguments.source.empty()) share = WithModel(arguments, CacheOptions::Filling::kNever, MeasureShare);
  Report(arguments, share);
  return kSuccess;
}

ExitStatus RunCacheClear(const Arguments& arguments) {
  const CacheFolder folder = FolderOf(arguments);
  if (arguments.source.empty()) {
    folder.Clear();
  } else {
    const auto blocks = WithModel(arguments, CacheOptions::Filling::kNever,
                                  [](const Model& model, Runtime&) { return BlocksOf(model); });
    std::vector<Key> keys;
    std::ranges::transform(blocks, std::back_inserter(keys), &CachedBlock::key);
    WithStore(arguments, [&](const Store&) {
      WriterProcess(folder.path(), arguments.settings.runtime.cache.disk_bytes).Erase(keys);
    });
  }
  Report(arguments, std::nullopt);
  return kSuccess;
}

ExitStatus RunCacheWarm(const Arguments& arguments) {
  FolderOf(arguments);
  const CacheShare share =
      WithModel(arguments, CacheOptions::Filling::kCompletely, [](const Model& model, Runtime& runtime) {
        WarnOfSkipped(model);
        RunJob("caching", runtime, [&](Job& job) { Warm(model, runtime, job); });
        return MeasureShare(model, runtime);
      });
  Report(arguments, share);
  if (share.cached_bytes == share.cacheable_bytes) return kSuccess;
  LogWarning("the cache could not take all of the model; check its disk, or raise -o cache_size=");
  return share.cached_bytes > 0 ? kSuccess : kFailure;
}

}  // namespace tensormount
