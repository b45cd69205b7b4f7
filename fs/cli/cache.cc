#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "disk_cache/cache_folder.h"
#include "disk_cache/writer_process.h"
#include "ops/caching.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct CacheArguments {
  SourceArgument source;
  bool json = false;

  Settings settings() const { return ParseSettings(source.option_lists, source.text); }
};

CacheFolder FolderOf(const CacheArguments& arguments) {
  const Settings settings = arguments.settings();
  if (!settings.use_cache) throw Error(kUsage, "-o cache=off", "this command works on the cache", "leave it out");
  return CacheFolder(CacheFolderOf(settings));
}

// Opens the model, calls `work`, and closes the model and its cache again. The caller may then open the cache's
// database itself, which LMDB forbids while this process already has it open.
auto WithModel(const CacheArguments& arguments, Purpose purpose, const auto& work) {
  const Session session(arguments.source, purpose);
  return work(*session.Open(), session);
}

template <typename Work>
void WithDatabase(const CacheArguments& arguments, const Work& work) {
  const CacheFolder folder = FolderOf(arguments);
  try {
    if (folder.HasDatabase()) work(*folder.Open(arguments.settings().cache_bytes));
  } catch (const lmdb::Failure& failure) {
    throw Error(failure.is_damage() ? kMalformed : kTemporary, folder.path().string(),
                fmt::format("cannot use the cache: {}", failure.what()), "run `tensormount cache clear`");
  }
}

void Report(const CacheArguments& arguments, const std::optional<CacheShare>& share) {
  Database::Usage usage;
  WithDatabase(arguments, [&](const Database& database) { usage = database.Measure(); });
  const std::string folder = FolderOf(arguments).path();
  const uint64_t limit = arguments.settings().cache_bytes;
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
                                                  Printable(arguments.source.shown()))
                                    : fmt::format("{}: {} of {} cached\n", Printable(arguments.source.shown()),
                                                  HumanSize(share->cached_bytes), HumanSize(share->cacheable_bytes)));
}

ExitStatus RunCacheInfo(const CacheArguments& arguments) {
  std::optional<CacheShare> share;
  if (!arguments.source.text.empty()) {
    share = WithModel(arguments, Purpose::kLookAtCache, [](const Opened& opened, const Session& session) {
      return MeasureShare(opened, session.runtime());
    });
  }
  Report(arguments, share);
  return kSuccess;
}

ExitStatus RunCacheClear(const CacheArguments& arguments) {
  const CacheFolder folder = FolderOf(arguments);
  if (arguments.source.text.empty()) {
    folder.Clear();
  } else {
    const auto blocks = WithModel(arguments, Purpose::kLookAtCache,
                                  [](const Opened& opened, const Session&) { return BlocksOf(opened); });
    std::vector<Key> keys;
    std::ranges::transform(blocks, std::back_inserter(keys), &CachedBlock::key);
    WithDatabase(arguments,
                 [&](const Database&) { WriterProcess(folder.path(), arguments.settings().cache_bytes).Erase(keys); });
  }
  Report(arguments, std::nullopt);
  return kSuccess;
}

ExitStatus RunCacheWarm(const CacheArguments& arguments) {
  FolderOf(arguments);
  const CacheShare share = WithModel(arguments, Purpose::kFillCache, [](const Opened& opened, const Session& session) {
    WarnOfSkipped(opened);
    session.RunJob("caching", [&](Job& job) { Warm(opened, session.runtime(), job); });
    return MeasureShare(opened, session.runtime());
  });
  Report(arguments, share);
  if (share.cached_bytes == share.cacheable_bytes) return kSuccess;
  LogWarning("the cache could not take all of the model; check its disk, or raise -o cache_size=");
  return share.cached_bytes > 0 ? kSuccess : kFailure;
}

Action DeclareCacheCommand(CLI::App& command, ExitStatus (*run)(const CacheArguments&), bool needs_source) {
  const auto arguments = std::make_shared<CacheArguments>();
  AddSource(command, arguments->source, needs_source);
  AddJson(command, arguments->json);
  return [arguments, run] { return run(*arguments); };
}

}  // namespace

Action DeclareCacheInfo(CLI::App& command) { return DeclareCacheCommand(command, RunCacheInfo, false); }
Action DeclareCacheClear(CLI::App& command) { return DeclareCacheCommand(command, RunCacheClear, false); }
Action DeclareCacheWarm(CLI::App& command) { return DeclareCacheCommand(command, RunCacheWarm, true); }

}  // namespace tensormount
