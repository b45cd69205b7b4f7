#include "cli/store_mount.h"
#include "open/mount_note.h"
#include "open/shrunk_path.h"
#include "output/disk.h"
#include "store/find_stores.h"
#include "store/folder_mount_point.h"
#include "store/move_folder.h"

namespace tensormount {
namespace {

struct MoveArguments {
  std::string from;
  std::string to;
  StoreArgument store;
};

// Finds the shrunk folder that the argument OLD names. If the folder's mount point no longer exists, searches every
// store for a folder whose saved path is OLD.
store::ShrunkFolder FolderAt(const MoveArguments& arguments) {
  const auto place = store::FindShrunkFolder(arguments.from, store::NamedStore(arguments.store.folder),
                                             store::ShrunkFolder::Mounted());
  if (place && place->inside.empty()) {
    store::ShrunkFolder folder(place->folder);
    store::RecordMountPoint(folder, place->point);
    return folder;
  }
  const Path path = WithParentResolved(Path(arguments.from) / ".");
  for (const store::Store& store : arguments.store.stores()) {
    for (const store::ShrunkFolder& folder : FoldersInUse(store)) {
      if (folder.ReadSettings().path == path || folder.folder() == path) return folder;
    }
  }
  throw Error(kUsage, arguments.from, "it is not a shrunk folder", "move it with `mv`");
}

ExitStatus RunMove(const MoveArguments& arguments) {
  const store::ShrunkFolder folder = FolderAt(arguments);
  const Path to = WithParentResolved(Path(arguments.to) / ".");
  if (LinkStatus(to)) throw Error(kRefused, arguments.to, "it exists already", "give the folder's whole new path");
  if (!disk::IsFolder(to.parent_path())) throw SystemError(to.parent_path().native(), "open it", ENOENT);
  if (IsWithin(to, folder.store().folder()) || store::FindShrunkFolder(to, {}, store::ShrunkFolder::Mounted())) {
    throw Error(kUsage, arguments.to, "it is in a shrunk folder or a store", "move the files there with `mv`");
  }
  const bool was_mounted = folder.mount_point().has_value();
  UnmountFolder(folder);
  store::Problems problems;
  problems.Attempt(arguments.from, [&] {
    const File lock = folder.Lock();
    store::ChangeMountPoint(folder, to, arguments.store.StartSession().runtime());
  });
  const ExitStatus status = ReportFailures(problems);
  return !was_mounted || EnsureMounted(folder) ? status : kFailure;
}

}  // namespace

Action DeclareStoreMove(CLI::App& command) {
  const auto arguments = std::make_shared<MoveArguments>();
  command.add_option("OLD", arguments->from, "A shrunk folder")->required()->check(NotEmpty());
  command.add_option("NEW", arguments->to, "Its new path")->required()->check(NotEmpty());
  AddStore(command, arguments->store);
  return [arguments] { return RunMove(*arguments); };
}

}  // namespace tensormount
