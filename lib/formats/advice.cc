#include "formats/advice.h"

#include <map>

#include "base/text.h"
#include "formats/format.h"
#include "formats/lfs_pointer.h"

namespace tensormount {
namespace {

// If `name` looks like a piece made by `split` or an uploader, returns the name of the original file.
std::optional<std::string> NameBeforeSplitting(const std::string& name) {
  for (const char* mark : {".part", "-part", "_part", "-split-"}) {
    const size_t at = name.rfind(mark);
    if (at != std::string::npos && name.find('.', at + 1) == std::string::npos) return name.substr(0, at);
  }
  const bool is_counted =
      MatchesGlob("*.[0-9][0-9]", name) || MatchesGlob("*.[0-9][0-9][0-9]", name) || MatchesGlob("*[.-]a[a-z]", name);
  return is_counted ? std::optional(name.substr(0, name.find_last_of(".-"))) : std::nullopt;
}

// Whether the files `names` are pieces that should be joined into the one file `whole`. Returns false if the second
// file is itself a model or a Git LFS pointer. Also returns false for the shards of a .tmpack archive, which must stay
// separate.
bool ArePieces(const Folder& folder, const std::string& whole, std::span<const std::string> names) {
  if (names.size() == 1) return MatchesGlob("*.part[0-9]*of[0-9]*", names[0]);
  const Probe second(folder.Open(names[1]));
  return !whole.ends_with(".tmpack") && !IsLfsPointer(second.head) && Identify(second) == nullptr;
}

Error SplitFileError(const Folder& folder, const std::string& whole, std::span<const std::string> names) {
  return {kUnsupported, folder.Describe(whole), "it has been cut into pieces, as " + Listed(names),
          "join all of them in order with `cat`, into a file of this name"};
}

// Returns a more helpful error if the file at `path` is a Git LFS pointer or was split into pieces.
std::optional<Error> BetterError(const std::string& path, const Folder& folder) try {
  std::map<std::string, std::vector<std::string>> pieces;
  for (const FolderEntry& file : folder.Files()) {
    if (const std::optional<std::string> whole = NameBeforeSplitting(file.name)) pieces[*whole].push_back(file.name);
    if (folder.Describe(file.name) == path && !ReadLfsPointer(*folder.Open(file.name)).empty())
      return Error(kMalformed, path, kLfsCause, kLfsRemedy);
  }
  const auto is_at_fault = [&](const std::string& name) { return folder.Describe(name) == path; };
  for (const auto& [whole, names] : pieces) {
    const bool is_meant = std::ranges::any_of(names, is_at_fault) || (is_at_fault(whole) && !folder.Find(whole));
    if (is_meant && ArePieces(folder, whole, names)) return SplitFileError(folder, whole, names);
  }
  return std::nullopt;
} catch (const Error& looking) {
  looking.RethrowUnless(kProblemWithFile);
  return std::nullopt;
}

}  // namespace

void ThrowAdviceOn(const Error& failure, const Folder& folder) {
  if (!failure.Is({kAbsent, kBadContent})) return;
  if (const std::optional<Error> better = BetterError(failure.path(), folder)) throw Error(*better);
}

}  // namespace tensormount
