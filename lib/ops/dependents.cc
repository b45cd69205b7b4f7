#include "ops/dependents.h"

#include "base/text.h"
#include "open/plain_bases.h"
#include "pack/format/header.h"
#include "pack/pack.h"
#include "source/listed_folder.h"
#include "source/local.h"

namespace tensormount {
namespace {

// Returns nullopt unless the file is the readable first shard of a pack.
std::optional<pack::Manifest> ManifestOf(const FolderPtr& folder, const std::string& name, const Runtime& runtime) {
  const auto read = [&]() -> std::optional<pack::Manifest> {
    const SourcePtr file = folder->Open(name);
    if (!pack::IsPack(*file) || pack::IsLaterShard(*file)) return std::nullopt;
    return pack::ReadManifestOf(*folder, name, runtime);
  };
  return UnlessFailsWith(kProblemWithFile, read).value_or(std::nullopt);
}

// Returns a Folder that shows `folder` as it will be once the file `name` has been replaced by `new_shards`.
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

// Like NeedsFileOf, but ignores the files that `dependent` itself lists as contents. For example, packs A and B may
// both list a file F, and both store F as just a reference to an unpacked copy. Each pack then needs that copy, but
// neither needs the other pack.
bool NeedsUncopiedFileOf(const pack::Manifest& dependent, const pack::Manifest& holder) {
  return std::ranges::any_of(dependent.base_files,
                             [&](const auto& wanted) { return holder.Find(wanted) && !dependent.Find(wanted); });
}

// The name of a file that is about to be replaced, and the contents of its folder before and after the replacement.
struct Replacement {
  std::string name;
  FolderPtr before;
  FolderPtr after;
};

// Whether the pack can be opened. Besides being damaged or unreadable, a pack may lack a file that it depends on, or
// its delta chain may have become too deep.
bool PackOpens(const FolderPtr& folder, const std::string& name, const pack::FindPlainBase& find_plain,
               Runtime& runtime) {
  const auto open = [&] { return pack::OpenPack(folder, name, {.find_plain = find_plain}, runtime); };
  return UnlessFailsWith(kProblemWithFile, open).has_value();
}

// Returns the names of the packs that would become unreadable if the pack `old_pack` were replaced.
std::vector<std::string> BrokenByReplacingPack(const Replacement& replacement, const pack::Manifest& old_pack,
                                               Runtime& runtime) {
  const std::optional<pack::Manifest> new_pack = ManifestOf(replacement.after, replacement.name, runtime);
  const auto is_lost = [&](const pack::Manifest::BaseFile& wanted) {
    return old_pack.Find(wanted) && !(new_pack && new_pack->Find(wanted));
  };
  // Another pack may depend on a file inside the old pack. An unpacked copy of that file does not count as a
  // substitute, because users tend to delete files that they have packed.
  const pack::FindPlainBase find_plain = [&](const pack::Manifest::BaseFile& wanted, std::span<const FolderPtr> folders,
                                             pack::SearchScope scope) {
    return wanted.plain ? PlainBaseFinder(runtime)(wanted, folders, scope) : pack::PlainSearchResult();
  };
  std::vector<std::string> broken;
  for (const FolderEntry& file : replacement.before->Files()) {
    if (file.name == replacement.name) continue;
    const std::optional<pack::Manifest> other = ManifestOf(replacement.before, file.name, runtime);
    if (!other || other->base_files.empty()) continue;
    // Normally, test whether the other pack still opens after the replacement. That test is useless if the pack already
    // fails to open, perhaps because it needs a file from a folder that we do not know. In that case, check whether the
    // replacement removes any file that the pack needs.
    const bool breaks = PackOpens(replacement.before, file.name, find_plain, runtime)
                            ? !PackOpens(replacement.after, file.name, find_plain, runtime)
                            : std::ranges::any_of(other->base_files, is_lost);
    if (breaks) broken.push_back(file.name);
  }
  return broken;
}

// Returns the names of the packs that would become unreadable if an ordinary file were replaced. `status` is
// that file's lstat.
std::vector<std::string> BrokenByReplacingPlainFile(const Replacement& replacement, const struct stat& status,
                                                    Runtime& runtime) {
  const auto may_be_replaced_file = [&](const pack::Manifest::BaseFile& wanted) {
    return S_ISLNK(status.st_mode) || std::cmp_equal(wanted.size, status.st_size);
  };
  const pack::FindPlainBase find_plain = PlainBaseFinder(runtime);
  std::vector<std::string> broken;
  for (const FolderEntry& file : replacement.before->Files()) {
    if (file.name == replacement.name || !HasPackName(file.name)) continue;
    const std::optional<pack::Manifest> other = ManifestOf(replacement.before, file.name, runtime);
    if (!other || std::ranges::none_of(other->base_files, may_be_replaced_file)) continue;
    if (PackOpens(replacement.before, file.name, find_plain, runtime) &&
        !PackOpens(replacement.after, file.name, find_plain, runtime))
      broken.push_back(file.name);
  }
  return broken;
}

}  // namespace

void RequireNoMutualBase(const Path& path, const pack::Manifest& manifest, const Runtime& runtime) {
  const auto needs_plain_file = [](const pack::Manifest::BaseFile& wanted) { return wanted.plain.has_value(); };
  if (std::ranges::none_of(manifest.base_files, needs_plain_file)) return;
  const RuntimePtr quiet = runtime.StartQuiet();
  const FolderPtr folder = LocalFolder(path.parent_path(), *quiet);
  if (!folder->CanList()) return;
  for (const FolderEntry& file : folder->Files()) {
    if (!HasPackName(file.name) || file.name == path.filename()) continue;
    const std::optional<pack::Manifest> other = ManifestOf(folder, file.name, *quiet);
    if (!other || !NeedsUncopiedFileOf(manifest, *other) || !NeedsFileOf(*other, manifest)) continue;
    throw Error(kRefused, path.native(),
                "it and " + Printable(file.name) +
                    " would each need the other's original, so neither original could be deleted",
                "pack this one without that base");
  }
}

void RequireNoDependents(const Path& path, const Runtime& runtime, const std::map<std::string, SourcePtr>& new_shards) {
  const std::optional<struct stat> status = LinkStatus(path);
  if (!status) return;
  const RuntimePtr quiet = runtime.StartQuiet();
  const FolderPtr folder = LocalFolder(path.parent_path(), *quiet);
  if (!folder->CanList()) return;
  const std::string name = path.filename();
  const auto describe_replacement = [&] { return Replacement{name, folder, AfterReplacing(folder, name, new_shards)}; };

  std::vector<std::string> broken;
  if (const std::optional<pack::Manifest> old_pack = ManifestOf(folder, name, *quiet)) {
    broken = BrokenByReplacingPack(describe_replacement(), *old_pack, *quiet);
  } else if (std::ranges::any_of(NamesIn(WithParentResolved(path).parent_path(), path.native()), HasPackName)) {
    broken = BrokenByReplacingPlainFile(describe_replacement(), *status, *quiet);
  }
  if (broken.empty()) return;
  throw Error(kRefused, path.native(),
              "these packs need it as their base, and could not be read after this: " + Listed(broken),
              "choose another name, or first make each of them stand alone by packing it over itself");
}

}  // namespace tensormount
