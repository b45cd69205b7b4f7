#include "ops/dependents.h"

#include "base/text.h"
#include "pack/header.h"
#include "pack/pack.h"
#include "source/listed_folder.h"
#include "source/local.h"

namespace tensormount {
namespace {

// What `work` returns, or none if a file is in its way.
auto UnlessFaulty(const auto& work) -> std::optional<decltype(work())> try {
  return work();
} catch (const Error& failure) {
  failure.RethrowUnless(kFaultOfFile);
  return std::nullopt;
}

// Without its bases, and whatever has become of its later shards. Null for what is no pack's first shard.
std::shared_ptr<const pack::Contents> OpenAlone(const FolderPtr& folder, const std::string& name, Runtime& runtime) {
  const auto open = [&]() -> std::shared_ptr<const pack::Contents> {
    const SourcePtr file = folder->Open(name);
    if (!pack::IsPack(*file) || pack::IsLaterShard(*file)) return nullptr;
    return std::make_shared<pack::Contents>(folder, name, *folder, true, runtime);
  };
  return UnlessFaulty(open).value_or(nullptr);
}

FolderPtr AfterReplacing(const FolderPtr& folder, const std::string& name,
                         const std::map<std::string, SourcePtr>& new_shards) {
  const auto after = std::make_shared<ListedFolder>(folder->Describe(""));
  for (const auto& shard : new_shards)
    after->AddFile(name + shard.first, shard.second->size(), [file = shard.second] { return file; });
  for (const FolderEntry& file : folder->Files()) {
    if (file.name != name) after->Add(file, [folder, own = file.name] { return folder->Open(own); });
  }
  return after;
}

}  // namespace

void RequireNoDependents(const Path& path, const Runtime& runtime, const std::map<std::string, SourcePtr>& new_shards) {
  if (!LinkStatus(path)) return;
  RuntimeOptions quiet = runtime.options;
  quiet.log = [](Severity, std::string_view) {};
  quiet.cache.open_disk = nullptr;
  const RuntimePtr own = Runtime::Start(quiet);
  const FolderPtr before = LocalFolder(path.parent_path(), *own);
  const std::string name = path.filename();
  const std::shared_ptr<const pack::Contents> old_pack = OpenAlone(before, name, *own);
  if (!old_pack || !before->CanList()) return;
  const FolderPtr after = AfterReplacing(before, name, new_shards);
  const std::shared_ptr<const pack::Contents> new_pack = OpenAlone(after, name, *own);

  std::vector<std::string> broken;
  for (const FolderEntry& file : before->Files()) {
    const std::shared_ptr<const pack::Contents> other =
        file.name == name ? nullptr : OpenAlone(before, file.name, *own);
    if (!other || other->manifest().base_files.empty()) continue;
    const bool loses_a_file = std::ranges::any_of(other->manifest().base_files, [&](const auto& wanted) {
      return old_pack->Find(wanted) && !(new_pack && new_pack->Find(wanted));
    });
    // Opening it also finds a chain of differences that has become too deep.
    const auto opens_in = [&](const FolderPtr& folder) {
      return UnlessFaulty([&] { return pack::OpenPack(folder, file.name, {}, *own); }).has_value();
    };
    if (opens_in(before) ? !opens_in(after) : loses_a_file) broken.push_back(file.name);
  }
  if (broken.empty()) return;
  throw Error(kRefused, path.native(),
              "these packs need it as their base, and could not be read after this: " + Listed(broken),
              "choose another name, or first make each of them stand alone by packing it over itself");
}

}  // namespace tensormount
