#include "formats/format.h"

#include "formats/formats.h"
#include "formats/refused.h"
#include "source/wrapper.h"

namespace tensormount {

Probe::Probe(SourcePtr stored_file) : stored(std::move(stored_file)), start(Longer(4 * kKiB)), head(start.text()) {}

Bytes Probe::Longer(size_t size) const { return PeekUnwrapped(stored, size); }

Input::Input(FolderPtr siblings, std::string file_name, SourcePtr stored_file, Runtime& shared_runtime)
    : folder(std::move(siblings)),
      name(std::move(file_name)),
      stored(std::move(stored_file)),
      file(Unwrap(stored, shared_runtime)),
      runtime(shared_runtime) {}

Input Input::Sibling(const std::string& sibling) const {
  const std::optional<std::string> found = FindStored(*folder, sibling);
  if (!found) {
    throw Error(folder->Describe(sibling), "this part of " + name + " is missing",
                "download it too, or name its folder with -o shards=DIR");
  }
  return {folder, *found, folder->Open(*found), runtime};
}

std::string Input::Stem() const { return Path(WithoutWrapperSuffix(name)).stem(); }

const Format* Identify(const Probe& probe) {
  if (FindRefusal(probe) != nullptr) return nullptr;
  const auto found = std::ranges::find_if(kFormats, [&](const Format* format) { return format->recognise(probe); });
  return found == kFormats.end() ? nullptr : *found;
}

const Format& RequireFormat(const Probe& probe) {
  if (const Format* format = Identify(probe)) return *format;
  if (const Refusal* refusal = FindRefusal(probe)) throw Error(probe.stored->name(), refusal->cause, refusal->remedy);
  throw Error(probe.stored->name(), "this is not a model in any format that tensormount reads",
              "check that it is the weights file and is complete; `tensormount --help` lists the formats");
}

Model ReadModel(const Input& input) {
  Model model = RequireFormat(Probe(input.stored)).read(input);
  model.files.insert(model.files.begin(), input.AsModelFile());
  return model;
}

Model ReadShards(size_t count, Runtime& runtime, const std::function<Model(size_t)>& read) {
  Model model;
  ParallelInOrder(count, runtime.threads, [&](size_t index) -> OrderedStep {
    return [&model, shard = std::make_shared<Model>(read(index))] { model.Absorb(std::move(*shard)); };
  });
  return model;
}

std::optional<std::string> FindStored(const Folder& folder, const std::string& name) {
  if (folder.Find(name)) return name;
  for (const std::string_view suffix : kWrapperSuffixes) {
    if (std::string wrapped = name + std::string(suffix); folder.Find(wrapped)) return wrapped;
  }
  return std::nullopt;
}

}  // namespace tensormount
