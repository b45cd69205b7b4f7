#include "formats/format.h"

#include "base/text.h"
#include "base/wording.h"
#include "formats/formats.h"
#include "formats/lfs_pointer.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

bool HasUsualName(const std::string& path, const std::function<bool(const UsualName&)>& counts) {
  const std::string name = Path(path).filename();
  return std::ranges::any_of(kFormats, [&](const Format* format) {
    return std::ranges::any_of(format->names,
                               [&](const UsualName& one) { return counts(one) && MatchesGlob(one.glob, name); });
  });
}

}  // namespace

Probe::Probe(SourcePtr stored_file) : stored(std::move(stored_file)), start(Longer(4 * kKiB)), head(start.text()) {}

Bytes Probe::Longer(size_t size) const { return PeekUnwrapped(stored, size); }

Input::Input(FolderPtr siblings, std::string file_name, SourcePtr stored_file, Runtime& shared_runtime)
    : folder(std::move(siblings)),
      name(std::move(file_name)),
      stored(std::move(stored_file)),
      format(RequireFormat(Probe(stored))),
      runtime(shared_runtime) {
  const auto read_declared_size = [this](const SourcePtr& padded_start) {
    Input start = *this;
    start.file = padded_start;
    return format.read_header(start).end_offset();
  };
  file = Unwrap(stored, runtime, format.read_header != nullptr ? read_declared_size : ReadDeclaredSize());
}

std::string Input::SiblingName(const std::string& sibling) const {
  const std::optional<std::string> found = FindStored(*folder, sibling);
  if (!found) {
    throw Error(kAbsent, folder->Describe(sibling), "this part of " + name + " is missing", FetchMissingShard());
  }
  return *found;
}

Input Input::Sibling(const std::string& sibling) const {
  const std::string found = SiblingName(sibling);
  return {folder, found, folder->Open(found), runtime};
}

SourcePtr Input::RawSibling(const std::string& sibling, Model& model) const {
  const std::string found = SiblingName(sibling);
  const SourcePtr raw = folder->Open(found);
  model.files.push_back(ModelFile::Of(raw));
  RequireNoLfsPointer(*raw);
  return found != sibling ? Unwrap(raw, runtime) : raw;
}

std::string Input::Stem() const { return Path(WithoutWrapperSuffix(name)).stem(); }

Rank Format::RankOf(const std::string& file_name) const {
  const std::string name = WithoutWrapperSuffix(file_name);
  const auto usual = std::ranges::find_if(names, [&](const UsualName& one) { return MatchesGlob(one.glob, name); });
  return usual == names.end() ? rank : usual->rank;
}

bool IsNamedLikeModelFile(const std::string& name) {
  return HasUsualName(name, [](const UsualName& usual) { return usual.rank > Rank::kSideFile; });
}

bool IsModelOnlyName(const std::string& name) { return HasUsualName(name, &UsualName::is_only_for_models); }

const Format* Identify(const Probe& probe) {
  if (FindRefusal(probe) != nullptr) return nullptr;
  const auto found = std::ranges::find_if(kFormats, [&](const Format* format) { return format->recognise(probe); });
  return found == kFormats.end() ? nullptr : *found;
}

const Format& RequireFormat(const Probe& probe) {
  if (const Format* format = Identify(probe)) return *format;
  if (const Refusal* refusal = FindRefusal(probe)) {
    throw Error(refusal->kind, probe.stored->name(), refusal->cause, refusal->remedy);
  }
  throw Error(kUnsupported, probe.stored->name(), "this is not a model in any format that tensormount reads",
              {"check that it is the weights file and is complete; ", Term::kHelpCommand, " lists the formats"});
}

std::optional<std::string> FindStored(const Folder& folder, const std::string& name) {
  if (folder.Find(name)) return name;
  for (const std::string_view suffix : kWrapperSuffixes) {
    if (std::string wrapped = name + std::string(suffix); folder.Find(wrapped)) return wrapped;
  }
  return std::nullopt;
}

}  // namespace tensormount
