#include "formats/format.h"

#include "base/text.h"
#include "base/wording.h"
#include "formats/advice.h"
#include "formats/formats.h"
#include "formats/refused.h"
#include "formats/shard_name.h"
#include "model/joiner.h"
#include "source/stream.h"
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
  const auto claim = [this](const SourcePtr& padded_start) {
    Input start = *this;
    start.file = padded_start;
    return format.read_header(start).reach();
  };
  file = Unwrap(stored, runtime, format.read_header != nullptr ? claim : ReadDeclaredSize());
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

Model ReadModel(const Input& input) {
  const std::vector<std::string> names =
      input.format.members == nullptr ? NumberedSet(*input.folder, input.name) : std::vector<std::string>();
  if (names.empty()) return ReadShard(input);
  Model model = ReadSiblings(input, names, [](const Input& shard, size_t) {
    Model part = ReadShard(shard);
    part.files.erase(part.files.begin());
    if (part.other_members) part.checks.push_back(CheckOfMembers(part.other_members));
    return part;
  });
  model.files.insert(model.files.begin(), input.AsModelFile());
  return model;
}

std::vector<std::string> NumberedSet(const Folder& folder, const std::string& name) {
  const std::optional<ShardName> shard = ShardName::Parse(name);
  if (!shard || shard->count < 2 || shard->count > kMaxShards || DescribePartOfCheckpoint(name)) return {};
  // Look up all shards concurrently. A remote folder caches the answers for the loop below.
  if (folder.is_remote() && folder.Find(shard->Sibling(shard->count - 1)))
    ParallelFor(shard->count + 1, kMaxConnections, [&](size_t number) { folder.Find(shard->Sibling(number)); });
  std::vector<std::string> names;
  for (uint64_t number = 0; number <= shard->count; ++number) {
    // Some sets are numbered from 0, and some of those also have a shard numbered `count`.
    const bool may_be_absent = number == 0 || names.size() == shard->count;
    if (std::string sibling = shard->Sibling(number); folder.Find(sibling)) {
      names.push_back(std::move(sibling));
    } else if (!may_be_absent) {
      return {};
    }
  }
  return std::ranges::count(names, name) > 0 ? names : std::vector<std::string>();
}

Check CheckOfMembers(const FolderPtr& members) {
  return {members->Describe(""), 0, [members](const ReadOptions& options) {
            for (const FolderEntry& entry : members->Walk()) {
              if (!entry.is_folder) Stream(*members->Open(entry.name), options, [](ByteSpan) {});
            }
          }};
}

Model ReadShard(const Input& input) try {
  if (input.format.as_folder != nullptr) {
    throw Error(kUnsupported, input.stored->name(), "this archive is named as a part of a model", "unpack it");
  }
  Model model = input.format.read(input);
  NoteUnseenWeights(input, model);
  RequireWithinLimits(model, input.stored->name());
  model.files.insert(model.files.begin(), input.AsModelFile());
  return model;
} catch (const std::bad_alloc&) {
  throw SystemError(input.stored->name(), "hold its header", ENOMEM);
}

Model ReadListedShard(const Input& index, const std::string& name) {
  const Input input = index.Sibling(name);
  if (input.format.is_index) {
    throw Error(kMalformed, input.file->name(), "an index is named as a shard", "correct the weight_map that names it");
  }
  Model shard = ReadShard(input);
  if (shard.other_members) shard.checks.push_back(CheckOfMembers(shard.other_members));
  return shard;
}

Model ReadShards(const Input& leader, Model first, size_t count, const std::function<Model(size_t)>& read) {
  Joiner joiner(leader.stored->name());
  joiner.Add(std::move(first));
  ParallelInOrder(count, leader.folder->Concurrency(leader.runtime.threads), [&](size_t index) -> OrderedStep {
    return [&joiner, shard = std::make_shared<Model>(read(index))] { joiner.Add(std::move(*shard)); };
  });
  return std::move(joiner.whole());
}

Model ReadSiblings(const Input& one, const std::vector<std::string>& names,
                   const std::function<Model(const Input&, size_t)>& read) {
  return ReadShards(one, {}, names.size(), [&](size_t index) {
    const Input shard = one.Sibling(names[index]);
    if (&shard.format != &one.format) {
      throw Error(kMalformed, shard.file->name(), "it is in another format than the rest of its set", kFetchAgain);
    }
    Model part = read(shard, index);
    if (shard.name != one.name) part.files.push_back(shard.AsModelFile());
    return part;
  });
}

std::optional<std::string> FindStored(const Folder& folder, const std::string& name) {
  if (folder.Find(name)) return name;
  for (const std::string_view suffix : kWrapperSuffixes) {
    if (std::string wrapped = name + std::string(suffix); folder.Find(wrapped)) return wrapped;
  }
  return std::nullopt;
}

}  // namespace tensormount
