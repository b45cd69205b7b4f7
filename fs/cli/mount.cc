#include "daemon/mount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/store_mount.h"
#include "daemon/mount_status.h"
#include "daemon/unmount.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct MountArguments {
  SourceArgument source;
  std::string mount_point;
  bool foreground = false;
  bool sloppy = false;  // mount(8)'s -s: unknown options are ignored.
  bool fake = false;    // mount(8)'s -f: check the options, but do not mount.
  std::string mount_namespace;
};

// Returns the mtime and permissions of the source. For a path inside a pack, returns those of the pack file. For a URL,
// returns the defaults.
Attributes AttributesOf(Path source) {
  struct stat status {};
  for (; stat(source.c_str(), &status) != 0; source = source.parent_path()) {
    if (errno != ENOTDIR) return {};
  }
  return Attributes::Of(LimitedByAcl(status, source));
}

Served OpenToServe(const MountArguments& arguments, const Settings& settings) {
  RuntimeOptions options = RuntimeFor(Purpose::kServe, settings);
  options.files.hidden = ResolveMountPoint(arguments.mount_point);
  const Session session(arguments.source.text, settings, options);
  const auto [root, opened] = session.OpenTree();
  if (!opened) return {session.shared_runtime(), root, AttributesOf(arguments.source.text)};
  WarnOfSkipped(*opened);
  const Model& model = opened->Inspect().model;
  return {session.shared_runtime(), root, opened->provenance().attributes, model.tensor_bytes(), model.tensors.size()};
}

ExitStatus RunMount(const MountArguments& arguments, Settings settings) {
  if (settings.remount) {
    Remount(arguments.mount_point, settings.mount);
    return kSuccess;
  }
  settings.mount.foreground = arguments.foreground;
  // List a local source in the mount table by its absolute path. `mount -a` compares that name with fstab to see what
  // is mounted already.
  const std::string& source = arguments.source.text;
  Mount({HasScheme(source) ? arguments.source.shown() : AbsoluteSource(source), arguments.mount_point, settings.mount,
         [&] { return OpenToServe(arguments, settings); }});
  return kSuccess;
}

// Enters a mount namespace. `name` is a pid or the path of a namespace file, as for `mount -N`. The process must not
// have started any thread.
void EnterNamespace(const std::string& name) {
  const File handle(ParseWhole(name) ? "/proc/" + name + "/ns/mnt" : name, O_RDONLY);
  if (setns(handle.descriptor(), CLONE_NEWNS) != 0) throw SystemError(name, "enter this mount namespace");
}

// Runs as mount(8)'s helper. With the `nofail` option, a missing source is only a warning.
ExitStatus RunMountHelper(const MountArguments& arguments) {
  const std::string& source = arguments.source.text;
  const Settings settings = ParseSettings(arguments.source.option_lists, source, arguments.sloppy);
  if (arguments.fake) return kSuccess;
  if (!arguments.mount_namespace.empty()) EnterNamespace(arguments.mount_namespace);
  const bool is_absent = !HasScheme(source) && access(source.c_str(), F_OK) != 0 && errno == ENOENT;
  if (!settings.nofail || !is_absent) return RunMount(arguments, settings);
  LogWarning(source + ": not mounted, since it does not exist");
  return kSuccess;
}

}  // namespace

Action DeclareMount(CLI::App& command) {
  const auto arguments = std::make_shared<MountArguments>();
  AddSource(command, arguments->source);
  command.add_option("MOUNTPOINT", arguments->mount_point, "A new or empty folder")->required()->check(NotEmpty());
  command.add_flag("-f,--foreground", arguments->foreground, "Stay in the foreground, and log to standard error");
  return [arguments] {
    return RunMount(*arguments, ParseSettings(arguments->source.option_lists, arguments->source.text));
  };
}

Action DeclareMountHelper(CLI::App& command) {
  const auto arguments = std::make_shared<MountArguments>();
  command.set_help_flag();
  AddSource(command, arguments->source);
  command.add_option("MOUNTPOINT", arguments->mount_point)->required();
  command.add_option("-t");
  command.add_option("-N", arguments->mount_namespace);
  command.add_flag("-n,-v");
  command.add_flag("-s", arguments->sloppy);
  command.add_flag("-f", arguments->fake);
  return [arguments] { return RunMountHelper(*arguments); };
}

Action DeclareUnmount(CLI::App& command) {
  struct Arguments {
    std::string mount_point;
    bool lazy = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  command.alias("umount")->add_option("MOUNTPOINT", arguments->mount_point)->required()->check(NotEmpty());
  command.add_flag("--lazy", arguments->lazy, "Detach it even if it is busy");
  return [arguments] {
    const std::map<Path, Path> folders = store::ShrunkFolder::Mounted();
    if (const auto found = folders.find(ResolveMountPoint(arguments->mount_point)); found != folders.end()) {
      UnmountFolder(store::ShrunkFolder(found->second), arguments->lazy);
    } else {
      Unmount(arguments->mount_point, arguments->lazy);
    }
    return kSuccess;
  };
}

}  // namespace tensormount
