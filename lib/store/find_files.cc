#include "store/find_files.h"

#include <unistd.h>

#include <climits>

#include "base/mount_table.h"
#include "base/text.h"
#include "open/mount_note.h"
#include "open/published.h"
#include "open/shrunk_path.h"
#include "store/find_stores.h"
#include "store/folder_mount_point.h"
#include "store/replace_link.h"

namespace tensormount::store {
namespace {

bool ComesBefore(const Path& a, const Path& b) {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                      [](const Path& x, const Path& y) { return NaturalLess(x.native(), y.native()); });
}

class Walker {
 public:
  Walker(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime)
      : named_store_(NamedStore(named_store)), runtime_(runtime) {
    for (const MountedFilesystem& mount : MountTable()) {
      if (mount.is_ours) our_mounts_.insert(mount.point);
    }
    for (const std::string& path : paths) {
      const Path resolved = ResolveUserPath(path, named_store_);
      const std::optional<PlaceInShrunkFolder> place = FindPlace(resolved);
      if (!LinkStatus(place ? place->beneath() : resolved)) throw SystemError(path, "open it", ENOENT);
      for (Path above = place ? place->point.parent_path() : resolved; above.has_relative_path();
           above = above.parent_path()) {
        if (IsStore(above))
          throw Error(kUsage, path, "it is part of a store", "give the path at which the folder is mounted");
      }
      roots_.push_back({std::filesystem::absolute(path).lexically_normal(), resolved});
    }
  }

  Walker(const FoundFolder& in, const Runtime& runtime)
      : runtime_(runtime), mounted_({{in.point, in.folder.folder()}}) {
    roots_.push_back({in.point, in.point});
  }

  Found Walk() && {
    for (const auto& [named, resolved] : roots_) Visit(BackingPathOf(resolved), named);
    for (FoundFile& file : found_.files) {
      std::ranges::sort(file.names, ComesBefore);
      file.shown = ShownPathOf(file.path());
    }
    std::ranges::sort(found_.files, ComesBefore, &FoundFile::shown);
    std::ranges::sort(found_.shrunk, {},
                      [](const FoundShrunkFile& file) -> const std::string& { return file.shown.native(); });
    std::ranges::sort(found_.links, ComesBefore, &FoundLink::shown);
    return std::move(found_);
  }

 private:
  struct Root {
    Path named;     // The path as the user gave it, but made absolute.
    Path resolved;  // The same path with its symlinks resolved.
  };

  std::optional<PlaceInShrunkFolder> FindPlace(const Path& path) const {
    return FindShrunkFolder(path, named_store_, mounted_);
  }

  // Maps a path that the user sees to its path in the store, the inverse of ShownPathOf. Adds the shrunk folder that
  // contains the path, if any, to `found_`.
  Path BackingPathOf(const Path& shown) {
    const std::optional<PlaceInShrunkFolder> place = FindPlace(shown);
    if (!place) return shown;
    const ShrunkFolder folder(place->folder);
    auto known = std::ranges::find(found_.folders, folder, &FoundFolder::folder);
    if (known == found_.folders.end()) known = found_.folders.insert(known, {folder, place->point});
    known->is_whole |= place->inside.empty();
    return place->beneath();
  }

  Path ShownPathOf(const Path& path) const {
    const FoundFolder* in = found_.FolderContaining(path);
    if (in == nullptr) return path;
    return in->point.native() + path.native().substr(in->folder.tree().native().size());
  }

  // `route` is the symlink that was followed to reach `path`, if any.
  void Visit(const Path& path, const Path& route = {}) {
    if (runtime_.options.stop.stop_requested()) throw Cancelled();
    found_.Attempt(ShownPathOf(path), [&] {
      if (mounted_.contains(path)) return Visit(BackingPathOf(path));
      const std::optional<struct stat> status = our_mounts_.contains(path) ? std::nullopt : LinkStatus(path);
      if (!status) return;
      if (S_ISDIR(status->st_mode) && found_.FolderContaining(path) == nullptr) {
        if (ReadNote(path)) return Visit(BackingPathOf(path));
        if (IsStore(path)) return;
      }
      const bool is_new = seen_.insert(FileId::Of(*status)).second;
      if (is_new) found_.disk_bytes += DiskUsageOf(*status);
      if (IsLeftover(path)) {
        AddLeftover(path);
      } else if (S_ISREG(status->st_mode)) {
        VisitFile(path, route, *status, is_new);
      } else if (S_ISLNK(status->st_mode)) {
        VisitSymlink(path);
      } else if (S_ISDIR(status->st_mode) && is_new && path.filename() != ".git") {
        VisitFolder(path);
      }
    });
  }

  void VisitFolder(const Path& path) try {
    if (path.native().size() + NAME_MAX + 2 > PATH_MAX) {
      found_.left_alone.push_back({ShownPathOf(path), 0, "its path is too long"});
      return;
    }
    for (const std::string& name : NamesIn(path, path)) Visit(path / name);
  } catch (const Error& failure) {
    failure.RethrowUnless({kRefused, kAbsent});
    if (failure.Is(kRefused))
      found_.left_alone.push_back({ShownPathOf(path), 0, "you have no permission to list this folder"});
  }

  void VisitFile(const Path& path, const Path& route, const struct stat& status, bool is_new) {
    if (static_cast<uint64_t>(status.st_size) < kSmallestFile) {
      if (is_new) {
        ++found_.small_files;
        found_.small_bytes += DiskUsageOf(status);
      }
      return;
    }
    const auto [place, is_first] = places_.try_emplace(FileId::Of(status), found_.files.size());
    if (is_first) found_.files.push_back({.status = status});
    FoundFile& file = found_.files[place->second];
    if (std::ranges::count(file.names, path) == 0) file.names.push_back(path);
    if (!route.empty() && route != ShownPathOf(path)) file.symlinks.push_back(route);
    FindLeftoversBeside(path);
  }

  void VisitSymlink(const Path& path) {
    const Path shown = ShownPathOf(path);
    if (const std::optional<std::string> key = shown != path ? HeldFile::KeyAt(path) : std::nullopt) {
      if (links_.insert(path).second) found_.shrunk.push_back({path, *key, shown});
      return;
    }
    if (const std::optional<Link> link = Link::At(path)) {
      if (links_.insert(path).second) found_.links.push_back({path, *link, shown});
      return FindLeftoversBeside(path);
    }
    try {
      FollowSymlink(shown);
    } catch (const Error& failure) {
      failure.RethrowUnless({kAbsent, kRefused});
    }
  }

  void FollowSymlink(const Path& shown) {
    const std::optional<PlaceInShrunkFolder> place = FindPlace(shown);
    const Path resolved = place ? place->shown() : ResolveUserPath(shown, named_store_);
    const Path beneath = place ? place->beneath() : resolved;
    const std::optional<struct stat> status = LinkStatus(beneath);
    if (!status) return;
    const bool is_stored = Link::At(beneath) || HeldFile::KeyAt(beneath);
    const bool is_large = S_ISREG(status->st_mode) && static_cast<uint64_t>(status->st_size) >= kSmallestFile;
    if (!is_stored && !is_large && !S_ISDIR(status->st_mode)) return;
    const bool is_named =
        std::ranges::any_of(roots_, [&](const Root& root) { return IsWithin(resolved, root.resolved); });
    if (is_named || IsInSameHubCache(shown, place, resolved)) {
      if (!S_ISDIR(status->st_mode)) Visit(BackingPathOf(resolved), shown);
    } else {
      found_.left_alone.push_back(
          {shown, 0, "it is a symlink to somewhere outside the given paths; give its target too"});
    }
  }

  static bool IsInSameHubCache(const Path& symlink, const std::optional<PlaceInShrunkFolder>& place,
                               const Path& resolved) {
    if (place && IsWithin(symlink, place->point)) return HubCacheOf(place->beneath()).has_value();
    const std::optional<Path> cache = HubCacheOf(symlink);
    return cache && cache == HubCacheOf(resolved);
  }

  // Looks for temporary files that a killed command left next to `path`. They are looked up by name, because the search
  // may reach `path` without listing its directory.
  void FindLeftoversBeside(const Path& path) {
    for (const Path& leftover : LeftoversOf(path)) AddLeftover(leftover);
  }

  void AddLeftover(const Path& path) {
    if (std::ranges::count(found_.leftovers, path) == 0) found_.leftovers.push_back(path);
  }

  const Path named_store_;
  const Runtime& runtime_;
  const std::map<Path, Path> mounted_ = ShrunkFolder::Mounted();
  std::set<Path> our_mounts_;
  std::vector<Root> roots_;
  std::set<FileId> seen_;
  std::map<FileId, size_t> places_;  // Indexes into `found_.files`.
  std::set<Path> links_;
  Found found_;
};

}  // namespace

Path ResolveUserPath(const std::string& path, const Path& named_store) {
  const auto place = FindShrunkFolder(path, NamedStore(named_store), ShrunkFolder::Mounted());
  return place ? place->shown() : LastStep(WithParentResolved(path));
}

bool IsStore(const Path& folder) {
  const auto has = [&](const char* name) { return access((folder / name).c_str(), F_OK) == 0; };
  return has("packs") && (has("record") || (has("folders") && has("README")));
}

void RequireValidPaths(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime) {
  const Walker unused(paths, named_store, runtime);  // The constructor checks the paths.
}

Found FindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime) {
  return Walker(paths, named_store, runtime).Walk();
}

Found FindFilesIn(const FoundFolder& folder, const Runtime& runtime) { return Walker(folder, runtime).Walk(); }

Found CleanUpAndFindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime) {
  Found found = FindFiles(paths, named_store, runtime);
  for (const FoundFolder& in : found.folders) ResetDamagedSettings(in.folder, in.point, runtime);
  if (found.leftovers.empty()) return found;
  Problems stuck;
  for (const Path& path : found.leftovers) {
    stuck.Attempt(path, [&] {
      Job job{{.stop = runtime.options.stop}};
      if (ClearLeftover(path, job)) return;
      stuck.left_alone.push_back(
          {path, 0, "this temporary file is in use by another command, or belongs to a file that has changed since"});
    });
  }
  found = FindFiles(paths, named_store, runtime);
  found.Append(stuck);
  return found;
}

}  // namespace tensormount::store
