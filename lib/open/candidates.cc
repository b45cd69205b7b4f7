#include "open/candidates.h"

#include <fmt/format.h>

#include <set>

#include "base/log.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/refused.h"
#include "pack/pack.h"

namespace tensormount {
namespace {

// In the order that Hugging Face's own loaders prefer them.
constexpr std::array kStandardNames = {
    "model.safetensors.index.json",
    "model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "pytorch_model.bin.index.json",
    "pytorch_model.bin",
    "diffusion_pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
};

// Stands for a pack, and for a file too damaged to tell. Neither is read through the table of formats.
constexpr Format kOther = {};

// A file that cannot be opened is no candidate, unless nothing else is: then its error is the answer.
const Format* FormatOf(const Folder& folder, const std::string& name, bool with_refused = false) {
  try {
    const SourcePtr file = folder.Open(name);
    const Probe probe(file);
    if (const Format* format = Identify(probe)) return format;
    if (const Refusal* refusal = FindRefusal(probe)) {
      return with_refused && refusal->stands_for_model ? &kOther : nullptr;
    }
    return pack::IsPack(*file) && pack::FirstShardOf(*file, name) == name ? &kOther : nullptr;
  } catch (const CheckError&) {
    return &kOther;
  } catch (const Error&) {
    return nullptr;
  }
}

std::vector<std::string> MembersOf(const Format& format, const FolderPtr& folder, const std::string& name,
                                   Runtime& runtime) {
  if (format.members == nullptr) return {};
  try {
    std::vector<std::string> members = format.members({folder, name, folder->Open(name), runtime});
    for (std::string& member : members) member = FindStored(*folder, member).value_or(member);
    return members;
  } catch (const Error&) {
    return {};  // Opening it will say what is wrong.
  }
}

std::string Listed(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 12;
  const auto shown = std::span(names).first(std::min(names.size(), kMostShown));
  return fmt::format("{}{}", fmt::join(shown, ", "), names.size() > kMostShown ? ", ..." : "");
}

[[noreturn]] void ExplainNoModel(const Folder& folder) {
  for (const FolderEntry& file : folder.Files()) {
    const Probe probe(folder.Open(file.name));
    if (const Refusal* refusal = FindRefusal(probe); refusal != nullptr && refusal->stands_for_model) {
      RequireFormat(probe);
    }
  }
  std::vector<std::string> subfolders;
  for (const FolderEntry& entry : folder.List("")) {
    if (entry.is_folder && !entry.name.starts_with('.')) subfolders.push_back(entry.name);
  }
  std::ranges::sort(subfolders, NaturalLess);
  throw Error(folder.Describe(""), "there is no model directly in this folder",
              subfolders.empty() ? "check that its weights have been downloaded"
                                 : "choose a subfolder with -o model=NAME: " + Listed(subfolders));
}

}  // namespace

std::vector<Candidate> FindCandidates(const FolderPtr& folder, Runtime& runtime, bool with_refused) {
  const std::vector<FolderEntry> files = folder->Files();
  std::vector<std::pair<std::string, const Format*>> recognised(files.size());
  ParallelFor(files.size(), folder->is_remote() ? runtime.threads : 1, [&](size_t index) {
    const std::string& name = files[index].name;
    recognised[index] = {name, name.starts_with('.') ? nullptr : FormatOf(*folder, name, with_refused)};
  });
  std::erase_if(recognised, [](const auto& file) { return file.second == nullptr; });
  std::stable_partition(recognised.begin(), recognised.end(), [](const auto& file) { return file.second->is_index; });

  std::vector<Candidate> candidates;
  std::set<std::string> claimed;
  for (const auto& [name, format] : recognised) {
    if (claimed.contains(name) && !format->is_index) continue;
    const Candidate& added = candidates.emplace_back(Candidate{name, MembersOf(*format, folder, name, runtime)});
    claimed.insert(added.members.begin(), added.members.end());
  }
  std::ranges::sort(candidates, NaturalLess, &Candidate::name);
  return candidates;
}

std::string ChooseModel(const FolderPtr& folder, Runtime& runtime) {
  std::vector<std::string> names;
  const auto look_at_all = [&] {
    for (const Candidate& candidate : FindCandidates(folder, runtime)) names.push_back(candidate.name);
  };
  if (!folder->is_remote()) look_at_all();
  // By name, so that damaged standard weights are an error and not a reason to serve something else.
  for (const char* standard : kStandardNames) {
    const std::optional<std::string> chosen = FindStored(*folder, standard);
    if (!chosen) continue;
    if (std::erase(names, *chosen) > 0 && !names.empty()) {
      LogNote(fmt::format("using {}, not {}", folder->Describe(*chosen), Listed(names)));
    }
    return *chosen;
  }
  if (folder->is_remote()) look_at_all();
  if (names.empty()) ExplainNoModel(*folder);
  if (names.size() == 1) return names.front();
  throw Error(folder->Describe(""), fmt::format("it holds {} models: {}", names.size(), Listed(names)),
              "name one, or choose it with -o model=NAME");
}

std::string LeaderOf(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const Format* own = FormatOf(*folder, name);
  if (own != nullptr && (own->is_index || own->members != nullptr)) return name;
  std::vector<FolderEntry> files;
  try {
    files = folder->Files();
  } catch (const Error&) {
    // A folder may let its files be read but not listed. x-00001-of-00002.ext is then looked for in x.ext.index.json.
    const size_t of = name.rfind("-of-");
    if (of != std::string::npos && of > 6 && name.size() > of + 9) {
      files = {{name.substr(0, of - 6) + name.substr(of + 9) + ".index.json"}};
    }
  }
  for (const FolderEntry& file : files) {
    // Opening one model should not open all its neighbours. Raw shards are worth a wider search.
    if (own != nullptr && !MatchesGlob(folder->is_remote() ? "*index*.json*" : "*.json*", file.name)) continue;
    const Format* format = FormatOf(*folder, file.name);
    if (format == nullptr || !format->is_index) continue;
    const std::vector<std::string> members = MembersOf(*format, folder, file.name, runtime);
    if (std::ranges::count(members, name) > 0) return file.name;
  }
  if (MatchesGlob("*-[0-9]*[0-9]-of-[0-9]*[0-9].*", name) && !MatchesGlob("*-of-00001.*", name) && own != nullptr) {
    LogWarning(folder->Describe(name) + ": this looks like one shard of a set, but no index beside it names it");
  }
  return name;
}

}  // namespace tensormount
