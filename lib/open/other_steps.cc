#include "open/other_steps.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tensormount {
namespace {

std::string WithoutDigits(std::string name) {
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

}  // namespace

std::vector<Path> FoldersOfOtherSteps(const Path& file) try {
  const Path folder = WithParentResolved(file).parent_path();
  const std::string own = folder.filename();
  const std::optional<struct stat> status = LinkStatus(folder);
  if (!status || WithoutDigits(own) == own) return {};
  std::vector<std::string> names = NamesIn(folder.parent_path(), folder.parent_path());
  std::erase_if(names, [&](const std::string& name) {
    if (name == own || WithoutDigits(name) != WithoutDigits(own)) return true;
    const std::optional<struct stat> other = LinkStatus(folder.parent_path() / name);
    return !other || !S_ISDIR(other->st_mode) || other->st_uid != status->st_uid;
  });
  std::ranges::sort(names, NaturalLess);
  std::reverse(names.begin(), std::ranges::lower_bound(names, own, NaturalLess));
  std::vector<Path> folders;
  for (const std::string& name : names) folders.push_back(folder.parent_path() / name);
  return folders;
} catch (const Error& failure) {
  failure.RethrowUnless({kAbsent, kRefused});
  return {};
}

}  // namespace tensormount
