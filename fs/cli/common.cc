#include "cli/common.h"

#include "base/text.h"
#include "cli/progress.h"
#include "daemon/interrupts.h"
#include "tree/collection.h"
#include "tree/tree.h"

namespace tensormount {

std::shared_ptr<const Model> OpenSource(const std::string& source, const Settings& settings, Runtime& runtime) {
  if (settings.collection) {
    throw UsageError("-o collection", "it is for mount, cat and extract", "choose one model with -o model=");
  }
  const Progress progress("opening", runtime.counters.source_bytes_read);
  return std::make_shared<const Model>(OpenModel(source, settings.open, runtime));
}

std::shared_ptr<const Model> OpenTensors(const std::string& source, const Settings& settings, Runtime& runtime) {
  std::shared_ptr<const Model> model = OpenSource(source, settings, runtime);
  if (model->failure) std::rethrow_exception(model->failure);
  WarnOfSkipped(*model);
  return model;
}

OpenedTree OpenTree(const std::string& source, const Settings& settings, Runtime& runtime) {
  if (settings.collection) {
    return {MakeCollection(Locate(source, settings.open, runtime), settings.open, settings.views, runtime)};
  }
  const std::shared_ptr<const Model> model = OpenSource(source, settings, runtime);
  return {MakeTree(model, settings.views, runtime), model};
}

RuntimeOptions UncachedAndChecked(const Settings& settings) {
  constexpr uint64_t kMemoryPerThread = 8 * kMiB;  // They read everything once, so more would only cost page faults.
  RuntimeOptions options = settings.runtime;
  options.cache = {.memory_bytes = std::min(options.cache.memory_bytes, kMemoryPerThread * options.threads)};
  options.verify = true;
  return options;
}

Node FindInTree(const DirectoryPtr& root, const Arguments& arguments) {
  std::optional<Node> node = Resolve(root, arguments.path);
  if (node) return *std::move(node);
  throw Error(arguments.shown_source(), "its tree has no " + Quoted(arguments.path),
              "`tensormount cat SOURCE index.tsv` lists the paths");
}

void RunJob(const std::string& verb, const Runtime& runtime, const std::function<void(Job&)>& work) {
  const Interrupts interrupts;
  Job job{.read = {.stop = interrupts.token()}, .threads = runtime.threads};
  const Progress progress(verb, job.done_bytes, &job.total_bytes);
  work(job);
}

Destination DestinationOf(const Arguments& arguments, const Model& model) {
  Destination destination{arguments.destination, arguments.force};
  for (const ModelFile& file : model.files) destination.sources.emplace_back(file.name);
  return destination;
}

std::vector<uint32_t> SelectTensors(const Model& model, const std::string& glob) {
  std::vector<uint32_t> selection;
  for (uint32_t index = 0; index < model.tensors.size(); ++index) {
    if (glob == "*" || MatchesGlob(glob, model.tensors[index].name)) selection.push_back(index);
  }
  std::ranges::stable_sort(selection, NaturalLess,
                           [&](uint32_t index) { return std::string_view(model.tensors[index].name); });
  return selection;
}

}  // namespace tensormount
