#include "cli/session.h"

#include <fmt/core.h>

#include "base/suggestion.h"
#include "base/text.h"
#include "cli/progress.h"
#include "derive/dequantize/dequantize.h"
#include "disk_cache/cache_folder.h"
#include "disk_cache/lmdb_cache.h"
#include "model/tensor_names.h"
#include "open/open.h"
#include "process/interrupts.h"
#include "process/limits.h"
#include "process/log.h"
#include "remote/url.h"

namespace tensormount {
namespace {

CacheOptions::Filling FillingFor(Purpose purpose, const Settings& settings) {
  using enum CacheOptions::Filling;
  if (purpose == Purpose::kLookAtCache) return kNothing;
  if (purpose == Purpose::kFillCache || settings.cache_all) return kEverything;
  return purpose == Purpose::kServe || settings.is_remote ? kByPolicy : kNotes;
}

}  // namespace

std::string SourceArgument::shown() const { return remote::Redacted(text); }

Path CacheFolderOf(const Settings& settings) {
  return settings.cache_folder ? *settings.cache_folder : CacheFolder::Default();
}

RuntimeOptions RuntimeFor(Purpose purpose, const Settings& settings) {
  RuntimeOptions options = LoggingRuntime();
  options.threads = settings.threads;
  options.threads_ahead = settings.threads_ahead;
  options.verify = settings.verify || purpose == Purpose::kCheck;
  options.verify_sha256 = settings.verify_sha256 || purpose == Purpose::kCheck;
  options.assume = settings.assume;
  options.warns_of_healing = purpose != Purpose::kCheck;
  options.stop = ProcessStop().get_token();
  // A command may create two `Runtime` objects, so each gets only half of the file descriptor budget. For example,
  // `diff` creates one for each model, and `pack` creates a second one to read its output back.
  options.files.max_descriptors = DescriptorsForSources() / (purpose == Purpose::kServe ? 1 : 2);
  options.files.audit = purpose == Purpose::kCopy;
  options.files.watches_for_writes = purpose == Purpose::kServe;
  options.cache.memory_bytes = settings.memory_bytes;
  if (purpose == Purpose::kCompare || purpose == Purpose::kCheck) {
    constexpr uint64_t kMemoryPerThread = 8 * kMiB;  // Each block is read once, so a larger cache would not help.
    options.cache.memory_bytes = std::min(settings.memory_bytes, kMemoryPerThread * settings.threads);
  } else if (settings.use_cache) {
    options.cache.filling = FillingFor(purpose, settings);
    options.cache.open_disk = LmdbCache::Opener(CacheFolderOf(settings), settings.cache_bytes);
  }
  return options;
}

Session::Session(const SourceArgument& source, Purpose purpose)
    : source_(source.text),
      settings_(ParseSettings(source.option_lists, source.text)),
      runtime_(Runtime::Start(RuntimeFor(purpose, settings_))) {}

Session::Session(std::string source, Settings settings, const RuntimeOptions& options)
    : source_(std::move(source)), settings_(std::move(settings)), runtime_(Runtime::Start(options)) {}

void Session::RequireNoCollection() const {
  if (!settings_.collection) return;
  throw Error(kUsage, "-o collection", "it is for mount, cat and extract", "choose one model with -o model=");
}

OpenedPtr Session::Open() const {
  RequireNoCollection();
  const Progress progress("opening", runtime_->counters.source_bytes_read);
  return OpenModel(source_, settings_.open, *runtime_);
}

OpenedPtr Session::OpenTensors() const {
  OpenedPtr opened = Open();
  WarnOfSkipped(opened->provenance().name(), opened->model(Need::kWhateverIsThere).skipped);
  return opened;
}

OpenedTree Session::OpenTree() const {
  const Progress progress("opening", runtime_->counters.source_bytes_read);
  return tensormount::OpenTree(LocateWhole(source_, settings_.open, *runtime_), settings_.open, settings_.collection,
                               settings_.views, *runtime_);
}

Node Session::FindInTree(const OpenedTree& tree, const std::string& path) const {
  std::optional<Node> node = Resolve(tree.root, path);
  if (node && node->failure) std::rethrow_exception(node->failure);
  if (node) return *std::move(node);
  Suggestion suggestion(path);
  const Path folder = Path(path).parent_path();
  const DirectoryPtr siblings = Resolve(tree.root, folder).value_or(Node()).directory;
  for (size_t index = 0; siblings && index < siblings->size(); ++index)
    suggestion.Consider((folder / siblings->NameAt(index)).native());
  throw Error(kAbsent, remote::Redacted(source_), "its tree has no " + Quoted(path),
              suggestion.Or("`tensormount cat SOURCE index.tsv` lists the paths"));
}

void Session::RunJob(const std::string& verb, const std::function<void(Job&)>& work, const Workload& known) const {
  const Interrupts interrupts;
  Job job{.read = {.stop = ProcessStop().get_token()}, .threads = runtime_->threads};
  const std::atomic<uint64_t> known_bytes = known.bytes;
  const Progress progress(verb, job.done_bytes, known.bytes > 0 ? &known_bytes : &job.total_bytes, known.passes);
  work(job);
}

void WarnOfSkipped(const std::string& file, std::span<const Skipped> skipped) {
  if (skipped.empty()) return;
  const Skipped& example = *std::ranges::min_element(skipped, {}, &Skipped::kind);
  LogWarning(fmt::format("{}: skipped {} ({}: {}); `tensormount info` and index.json list them", file,
                         Counted(skipped.size(), "item"), Quoted(example.name), example.reason));
}

void WarnOfSkipped(const Opened& opened) {
  const Opened::Outcome outcome = opened.Inspect();
  if (outcome.exception) LogWarning("only files/ is served: " + outcome.failure);
  WarnOfSkipped(opened.provenance().name(), outcome.model.skipped);
}

std::string WarnIfQuantised(const Opened& opened, const Runtime& runtime, std::string_view what) {
  const derive::Quantisation quantisation = derive::QuantisationOf(opened.Inspect().model);
  if (!quantisation.has_codes) return "";
  runtime.Warn(fmt::format(
      "{}: it is quantised (scheme: {}), and {} quantised values and scales, not the weights; see -o dequantize",
      opened.provenance().name(), quantisation.scheme, what));
  return quantisation.scheme;
}

std::vector<uint32_t> SelectTensors(const Model& model, const std::string& glob) {
  RequireMatchingTensor(model, glob);
  std::vector<uint32_t> selection;
  for (uint32_t index = 0; index < model.tensors.size(); ++index) {
    if (glob == "*" || MatchesGlob(glob, model.tensors[index].name)) selection.push_back(index);
  }
  std::ranges::stable_sort(selection, NaturalLess,
                           [&](uint32_t index) { return std::string_view(model.tensors[index].name); });
  return selection;
}

}  // namespace tensormount
