#include "formats/read_model.h"

#include "formats/checkpoint/checkpoint.h"
#include "formats/shard_name.h"
#include "formats/unread_bytes.h"
#include "model/joiner.h"
#include "source/stream.h"

namespace tensormount {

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
    // Shards are usually numbered 1 to `count`, but some sets use 0 to `count` - 1, or even 0 to `count`.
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
    throw Error(kUnsupported, input.stored->name(), "this archive is listed as a shard of a model", "unpack it");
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
    throw Error(kMalformed, input.file->name(), "this index is listed as a shard",
                "correct the weight_map that names it");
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

}  // namespace tensormount
