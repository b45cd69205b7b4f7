#include "store/walk.h"

#include "base/text.h"
#include "open/published.h"
#include "store/swap.h"

namespace tensormount::store {
namespace {

bool ComesBefore(const Path& a, const Path& b) {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                      [](const Path& x, const Path& y) { return NaturalLess(x.native(), y.native()); });
}

class Walker {
 public:
  Walker(std::span<const std::string> paths, const Store& store, const Runtime& runtime)
      : store_(store), runtime_(runtime) {
    for (const std::string& path : paths) {
      const Path named = InResolvedFolder(path);
      const Path last = LastStep(named);
      if (!LinkStatus(last)) throw SystemError(path, "open it", ENOENT);
      if (IsWithin(last, store.folder()))
        throw Error(kUsage, path, "it is part of the store", "name the models' own folder");
      roots_.push_back({named, last});
    }
  }

  Found Walk() && {
    for (const auto& [named, last] : roots_) Visit(last, named);
    for (FoundFile& file : found_.files) std::ranges::sort(file.names, ComesBefore);
    std::ranges::sort(found_.files, ComesBefore, &FoundFile::path);
    std::ranges::sort(found_.links, ComesBefore, &FoundLink::path);
    return std::move(found_);
  }

 private:
  struct Root {
    Path named;
    Path last;
  };

  // `route` is the symlink that led here, or else `path`.
  void Visit(const Path& path, const Path& route) {
    if (runtime_.options.stop.stop_requested()) throw Cancelled();
    if (path == store_.folder()) return;
    found_.Attempt(path, [&] {
      const std::optional<struct stat> status = LinkStatus(path);
      if (!status) return;
      const bool is_new = seen_.insert(FileId::Of(*status)).second;
      if (is_new) found_.disk_bytes += BlocksOf(*status);
      if (IsLeftover(path)) {
        NoteLeftover(path);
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
    for (const std::string& name : NamesIn(path, path)) Visit(path / name, path / name);
  } catch (const Error& failure) {
    failure.RethrowUnless(kRefused);
    found_.left_alone.push_back({path, 0, "you may not list this folder"});
  }

  void VisitFile(const Path& path, const Path& route, const struct stat& status, bool is_new) {
    if (static_cast<uint64_t>(status.st_size) < kSmallestFile) {
      found_.small_files += is_new ? 1 : 0;
      found_.small_bytes += is_new ? BlocksOf(status) : 0;
      return;
    }
    const auto [place, is_first] = places_.try_emplace(FileId::Of(status), found_.files.size());
    if (is_first) found_.files.push_back({.status = status});
    FoundFile& file = found_.files[place->second];
    if (std::ranges::count(file.names, path) == 0) file.names.push_back(path);
    if (route != path) file.symlinks.push_back(route);
    LookBeside(path);
  }

  void VisitSymlink(const Path& path) {
    if (const std::optional<Link> link = Link::At(path)) {
      if (links_.insert(path).second) found_.links.push_back({path, *link});
      return LookBeside(path);
    }
    const std::optional<Path> last = Reachable(path);
    const std::optional<struct stat> status = last ? LinkStatus(*last) : std::nullopt;
    if (!last || !status || IsWithin(*last, store_.folder())) return;
    const bool is_link = Link::At(*last).has_value();
    const bool is_large = S_ISREG(status->st_mode) && static_cast<uint64_t>(status->st_size) >= kSmallestFile;
    if (!is_link && !is_large && !S_ISDIR(status->st_mode)) return;
    const std::optional<Path> cache = HubCacheOf(path);
    if (std::ranges::any_of(roots_, [&](const Root& root) { return IsWithin(*last, root.last); }) ||
        (cache && cache == HubCacheOf(*last))) {
      if (!S_ISDIR(status->st_mode)) Visit(*last, path);
    } else {
      found_.left_alone.push_back({path, 0, "it leads out of what you named; name it too"});
    }
  }

  static std::optional<Path> Reachable(const Path& symlink) try {
    return LastStep(symlink);
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsent, kRefused});
    return std::nullopt;
  }

  // Its folder may not be one that we list.
  void LookBeside(const Path& path) {
    for (const Path& leftover : LeftoversOf(path)) NoteLeftover(leftover);
  }

  void NoteLeftover(const Path& path) {
    if (std::ranges::count(found_.leftovers, path) == 0) found_.leftovers.push_back(path);
  }

  const Store& store_;
  const Runtime& runtime_;
  std::vector<Root> roots_;
  std::set<FileId> seen_;
  std::map<FileId, size_t> places_;
  std::set<Path> links_;
  Found found_;
};

}  // namespace

LeftAlone LeftAlone::Of(const FoundFile& file, std::string reason) {
  return {file.path(), BlocksOf(file.status), std::move(reason), file.symlinks};
}

void Omissions::Attempt(const Path& path, const std::function<void()>& work) try { work(); } catch (const Error&) {
  failures.push_back({path, std::current_exception()});
}

Found FindFiles(std::span<const std::string> paths, const Store& store, const Runtime& runtime) {
  return Walker(paths, store, runtime).Walk();
}

Found TidyAndFindFiles(std::span<const std::string> paths, const Store& store, const Runtime& runtime) {
  Found found = FindFiles(paths, store, runtime);
  if (found.leftovers.empty()) return found;
  Omissions stuck;
  {
    const std::optional<File> lock = store.Exists() ? std::optional(store.Lock(runtime)) : std::nullopt;
    for (const Path& path : found.leftovers) {
      stuck.Attempt(path, [&] {
        Job job{{.stop = runtime.options.stop}};
        if (ClearLeftover(path, job)) return;
        stuck.left_alone.push_back(
            {path, 0, "another command is writing it, or a killed one left it beside a file that has changed since"});
      });
    }
  }
  found = FindFiles(paths, store, runtime);
  std::ranges::move(stuck.left_alone, std::back_inserter(found.left_alone));
  std::ranges::move(stuck.failures, std::back_inserter(found.failures));
  return found;
}

}  // namespace tensormount::store
