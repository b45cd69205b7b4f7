// Presents a zip or tar of ordinary files as a folder.
#include <map>

#include "base/once.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/unread_bytes.h"
#include "model/limits.h"
#include "source/compose.h"
#include "source/listed_folder.h"
#include "source/tar.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

// The limit on the sum of the depths of all folders in an archive. Each folder is searched for a model, and a deeper
// folder takes longer to search.
constexpr uint64_t kMaxFolderSteps = 200'000;

struct ArchivedFile {
  uint64_t size = 0;
  std::function<SourcePtr()> open;
};
// Keyed by path. If several members have the same path, the last one wins.
using ArchivedFiles = std::map<std::string, ArchivedFile>;

// The path that the member would have after extraction.
std::string PathInArchive(const Path& name) { return name.relative_path().lexically_normal(); }

FolderPtr FolderOf(const ArchivedFiles& files, const Input& archive) {
  const Attributes attributes = archive.folder->Find(archive.name).value_or(FolderEntry()).attributes;
  const auto folder = std::make_shared<ListedFolder>(archive.stored->name(), attributes);
  std::vector<std::string> left_out;
  uint64_t folder_steps = 0;
  for (const auto& [path, file] : files) {
    const auto open = [make = file.open, once = std::make_shared<Once<SourcePtr>>(), name = folder->Describe(path),
                       attributes] { return once->Get([&] { return AsFile(make(), name, attributes); }); };
    const size_t folders_before = folder->folder_count();
    if (!folder->AddFile(path, file.size, open)) left_out.push_back(path);
    folder_steps += (folder->folder_count() - folders_before) * std::ranges::count(path, '/');
    RequireAtMost(folder_steps, kMaxFolderSteps, "folders, each counted by its depth", archive.stored->name());
  }
  if (!left_out.empty())
    archive.runtime.Warn(archive.stored->name() +
                         ": these cannot be paths, and are left out: " + ListedInQuotes(left_out));
  return folder;
}

FolderPtr ZipAsFolder(const Input& input) {
  ArchivedFiles files;
  for (const ZipMember& member : ListZip(input.file)) {
    files[PathInArchive(member.name)] = {member.size,
                                         [archive = input.file, member, runtime = input.runtime.shared_from_this()] {
                                           return LocatedMember(archive, member).OpenToParse(*runtime);
                                         }};
  }
  return FolderOf(files, input);
}

ArchivedFile Unreadable(const Error& why) {
  return {0, [why = std::make_exception_ptr(why)]() -> SourcePtr { std::rethrow_exception(why); }};
}

// Adds each symlink in `links` to `files`, as a copy of its target. A symlink may come before its target in the
// archive, and may point to another symlink. A link that leads to no file in the archive is left out.
void ResolveSymlinks(const std::map<std::string, std::string>& links, const Input& archive, ArchivedFiles& files) {
  std::vector<std::string> left_out;
  for (const auto& [path, first_target] : links) {
    std::string target = first_target;
    for (int steps = 0; steps < kMaxLinks && links.contains(target); ++steps) target = links.at(target);
    if (files.contains(target)) {
      files[path] = files[target];
    } else {
      left_out.push_back(path);
    }
  }
  if (!left_out.empty())
    archive.runtime.Warn(archive.stored->name() +
                         ": these links lead to none of its files: " + ListedInQuotes(left_out));
}

FolderPtr TarAsFolder(const Input& input) {
  const TarListing listing = ListTar(input.file);
  RequireOnlyTarPadding(input.file, listing.end);
  ArchivedFiles files;
  std::map<std::string, std::string> symlinks;
  for (const TarMember& member : listing.members) {
    const std::string path = PathInArchive(member.name);
    const std::string where = JoinPath(input.stored->name(), path);
    symlinks.erase(path);
    if (member.kind == TarMember::Kind::kSymlink) {
      files.erase(path);
      symlinks[path] = (Path(path).parent_path() / member.target).lexically_normal();
    } else if (member.kind == TarMember::Kind::kHardLink) {
      const auto first = files.find(PathInArchive(member.target));
      files[path] = first != files.end()
                        ? first->second
                        : Unreadable({kMalformed, where, "it is a link to a member that is missing", kFetchAgain});
    } else if (member.kind == TarMember::Kind::kSparse) {
      files[path] = Unreadable({kUnsupported, where, "it is stored as a sparse file", "unpack the tar"});
    } else {
      files[path] = {member.data.size, [file = input.file, data = member.data] { return Slice(file, data); }};
    }
  }
  ResolveSymlinks(symlinks, input, files);
  return FolderOf(files, input);
}

bool ZipMayHoldModel(const Probe& probe) {
  return std::ranges::any_of(ListZip(probe.stored), IsNamedLikeModelFile, &ZipMember::name);
}

// Listing a compressed tar means reading all of it, so decide from the tar's name and its first members.
bool TarMayHoldModel(const Probe& probe) {
  const std::string name = Path(probe.stored->name()).filename();
  if (name.ends_with(".nemo") || name.find("model") != std::string::npos) return true;
  const auto look = [&] {
    const SourcePtr start =
        IsWrapped(probe.stored) ? Concat({Literal(probe.Longer(kMiB)), Zeros(kMaxSize / 2)}) : probe.stored;
    return std::ranges::any_of(ListTar(start).members, IsNamedLikeModelFile, &TarMember::name);
  };
  return UnlessDamaged(look).value_or(true);
}

bool RecogniseTar(const Probe& probe) { return StartsLikeTar(probe.head); }

}  // namespace

constexpr UsualName kZipOfFilesNames[] = {{"*.keras"}};
const Format kZipOfFiles = {.recognise = StartsLikeZip,
                            .is_likely_model = ZipMayHoldModel,
                            .as_folder = ZipAsFolder,
                            .rank = Rank::kData,
                            .names = kZipOfFilesNames};
constexpr UsualName kTarNames[] = {{"*.nemo", Rank::kModel, false}};
const Format kTar = {.recognise = RecogniseTar,
                     .is_likely_model = TarMayHoldModel,
                     .as_folder = TarAsFolder,
                     .rank = Rank::kData,
                     .names = kTarNames};

}  // namespace tensormount
