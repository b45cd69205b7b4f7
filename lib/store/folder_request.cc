#include "store/folder_request.h"

#include <fcntl.h>

#include "base/wording.h"

namespace tensormount::store {

void SetText(std::span<char> field, std::string_view text) {
  std::ranges::fill(field, '\0');
  text.copy(field.data(), field.size());
}

std::string TextIn(std::span<const char> field) { return {field.begin(), std::ranges::find(field, '\0')}; }

std::optional<std::string> AskDaemon(const ShrunkFolder& folder, FolderRequest request, const Path& path) {
  const std::optional<Path> point = folder.mount_point();
  if (!point)
    throw Error(kTemporary, folder.ReadSettings().path.native(), "it is not mounted",
                {"run ", Term::kStoreMountCommand});
  const Path inside = path.lexically_relative(folder.tree());
  SetText(request.path, inside.native());
  const File root(*point, O_RDONLY | O_DIRECTORY);
  if (ioctl(root.descriptor(), kFolderRequestCode, &request) != 0)
    throw SystemError(point->native(), "reach its daemon");
  if (request.outcome == FolderRequest::Outcome::kFailed)
    throw Error(request.kind, (*point / inside).native(), TextIn(request.cause), TextIn(request.remedy));
  return request.outcome == FolderRequest::Outcome::kDone ? std::nullopt : std::optional(TextIn(request.cause));
}

}  // namespace tensormount::store
