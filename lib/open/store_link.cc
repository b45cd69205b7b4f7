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
  for (int links = 0; links < kMaxLinks && !Link::At(path) && !HeldFile::KeyAt(path); ++links) {
    const std::optional<Path> target = LinkTarget(path);
    if (!target) break;
    path = WithParentResolved(path.parent_path() / *target);
  }
  return path;
}

}  // namespace tensormount::store
