#include "ops/dependents.h"

#include "base/text.h"
#include "open/plain_bases.h"
#include "pack/format/header.h"
#include "pack/pack.h"
#include "source/listed_folder.h"
#include "source/local.h"

namespace tensormount {
namespace {

// Returns the result of `work`, or nullopt if it fails because of a bad or inaccessible file.
auto UnlessFaulty(const auto& work) -> std::optional<decltype(work())> try {
  return work();
} catch (const Error& failure) {
  failure.RethrowUnless(kProblemWithFile);
  return std::nullopt;
}

// Returns nullopt unless the file is the readable first shard of a pack.
std::optional<pack::Manifest> ManifestOf(const FolderPtr& folder, const std::string& name, const Runtime& runtime) {
  const auto read = [&]() -> std::optional<pack::Manifest> {
    const SourcePtr file = folder->Open(name);
    if (!pack::IsPack(*file) || pack::IsLaterShard(*file)) return std::nullopt;
    return pack::ReadManifestOf(*folder, name, runtime);
  };
  return UnlessFaulty(read).value_or(std::nullopt);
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

bool HasPackName(const std::string& name) { return name.ends_with(".tmpack"); }

bool NeedsFileOf(const pack::Manifest& dependent, const pack::Manifest& holder) {
  return std::ranges::any_of(dependent.base_files, [&](const auto& wanted) { return holder.Find(wanted).has_value(); });
}

}  // namespace

void RequireNoMutualBase(const Path& path, const pack::Manifest& manifest, const Runtime& runtime) {
  const auto needs_plain_file = [](const pack::Manifest::BaseFile& wanted) { return wanted.plain.has_value(); };
  if (std::ranges::none_of(manifest.base_files, needs_plain_file)) return;
  const RuntimePtr own = runtime.StartQuiet();
  const FolderPtr folder = LocalFolder(path.parent_path(), *own);
  // Two packs that both only copy one plain file do not need each other.
  pack::Manifest ours = manifest;
  std::erase_if(ours.base_files, [&](const auto& wanted) { return manifest.Find(wanted).has_value(); });
  for (const FolderEntry& file : folder->CanList() ? folder->Files() : std::vector<FolderEntry>()) {
    if (!HasPackName(file.name) || file.name == path.filename()) continue;
    const std::optional<pack::Manifest> other = ManifestOf(folder, file.name, *own);
    if (!other || !NeedsFileOf(ours, *other) || !NeedsFileOf(*other, ours)) continue;
    throw Error(kRefused, path.native(),
                "it and " + Printable(file.name) +
                    " would each need the other's original, so neither original could be deleted",
                "pack this one without that base");
  }
}

void RequireNoDependents(const Path& path, const Runtime& runtime, const std::map<std::string, SourcePtr>& new_shards) {
  const std::optional<struct stat> replaced = LinkStatus(path);
  if (!replaced) return;
  const RuntimePtr own = runtime.StartQuiet();
  const FolderPtr before = LocalFolder(path.parent_path(), *own);
  const std::string name = path.filename();
  const std::optional<pack::Manifest> old_pack = ManifestOf(before, name, *own);
  if (!before->CanList()) return;
  if (!old_pack && std::ranges::none_of(NamesIn(WithParentResolved(path).parent_path(), path.native()), HasPackName))
    return;
  const FolderPtr after = AfterReplacing(before, name, new_shards);
  const std::optional<pack::Manifest> new_pack = ManifestOf(after, name, *own);

  // Do not count on a plain copy of a file in the old pack: the user is likely to delete that copy.
  const auto find_plain = [&](const pack::Manifest::BaseFile& wanted, std::span<const FolderPtr> folders) {
    return wanted.plain || !old_pack ? PlainBaseFinder(*own)(wanted, folders) : pack::PlainSearchResult();
  };
  std::vector<std::string> broken;
  for (const FolderEntry& file : before->Files()) {
    if (file.name == name || !(old_pack || HasPackName(file.name))) continue;
    const std::optional<pack::Manifest> other = ManifestOf(before, file.name, *own);
    if (!other || other->base_files.empty()) continue;
    const auto may_be_replaced_file = [&](const auto& wanted) {
      return S_ISLNK(replaced->st_mode) || std::cmp_equal(wanted.size, replaced->st_size);
    };
    if (!old_pack && std::ranges::none_of(other->base_files, may_be_replaced_file)) continue;
    const bool loses_a_file = old_pack && std::ranges::any_of(other->base_files, [&](const auto& wanted) {
                                return old_pack->Find(wanted) && !(new_pack && new_pack->Find(wanted));
                              });
    // Opening the pack also detects a delta chain that has become too deep.
    const auto opens_in = [&](const FolderPtr& folder) {
      return UnlessFaulty([&] { return pack::OpenPack(folder, file.name, {.find_plain = find_plain}, *own); })
          .has_value();
    };
    if (opens_in(before) ? !opens_in(after) : loses_a_file) broken.push_back(file.name);
  }
  if (broken.empty()) return;
  throw Error(kRefused, path.native(),
              "these packs need it as their base, and could not be read after this: " + Listed(broken),
              "choose another name, or first make each of them stand alone by packing it over itself");
}

}  // namespace tensormount
