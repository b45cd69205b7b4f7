#include "open/store_link.h"

#include "open/held_file.h"

namespace tensormount::store {

std::optional<Link> Link::At(const Path& path) {
  const Path written = LinkTarget(path).value_or("");
  const std::optional<Digest> sha256 = ParseDigest(written.parent_path().filename().native());
  if (!sha256 || !written.has_filename()) return std::nullopt;
  // These links were written with absolute targets, but another tool may have made them relative.
  const Path mount_point = (path.parent_path() / written).lexically_normal().parent_path().parent_path();
  if (mount_point.filename() != "mnt") return std::nullopt;
  return Link{mount_point.parent_path(), *sha256, written.filename()};
}

Path LastStep(Path path) {
  return FollowLinks(std::move(path), [](const Path& step) { return Link::At(step) || HeldFile::KeyAt(step); });
}

}  // namespace tensormount::store
