#include "store/found_files.h"

#include <unistd.h>

namespace tensormount::store {

LeftAlone LeftAlone::Of(const FoundFile& file, std::string reason) {
  return {file.shown, DiskUsageOf(file.status), std::move(reason), file.symlinks};
}

void Problems::Attempt(const Path& path, const std::function<void()>& work) try { work(); } catch (const Error&) {
  failures.push_back({path, std::current_exception()});
}

void Problems::Attempt(const FoundFile& file, const std::function<void()>& work) try { work(); } catch (const Error&) {
  const bool is_gone = access(file.path().c_str(), F_OK) != 0 && errno == ENOENT;
  if (!is_gone) failures.push_back({file.shown, std::current_exception()});
}

void Problems::Append(const Problems& more) {
  std::ranges::copy(more.left_alone, std::back_inserter(left_alone));
  std::ranges::copy(more.failures, std::back_inserter(failures));
}

const FoundFolder* Found::FolderContaining(const Path& path) const {
  const auto found =
      std::ranges::find_if(folders, [&](const FoundFolder& one) { return IsWithin(path, one.folder.tree()); });
  return found == folders.end() ? nullptr : &*found;
}

}  // namespace tensormount::store
