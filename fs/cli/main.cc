#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <csignal>

#include "cli/command_line.h"
#include "disk_cache/writer_main.h"
#include "process/arguments.h"
#include "process/interrupts.h"
#include "process/limits.h"
#include "process/log.h"

namespace tensormount {
namespace {

// Otherwise a model's file could be opened as one of them, and be replaced or written to.
void OpenClosedStandardStreams() {
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

// LMDB allocates a batch's pages anew for each commit. Handing them back to the kernel in between cost more than the
// write.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 512 * kKiB);
  mallopt(M_TRIM_THRESHOLD, 20 * kMiB);
}

// A network filesystem may report a failed write only now.
void CloseStandardOutput() { File(dup(STDOUT_FILENO), "standard output").Close(); }

ExitStatus Run(Action (*parse)(std::vector<std::string>), std::vector<std::string> words) {
  try {
    const ExitStatus status = parse(std::move(words))();
    CloseStandardOutput();
    return status;
  } catch (const Cancelled&) {
    Interrupts::Reraise();
  } catch (const std::bad_alloc&) {
    LogError("out of memory; lower -o memory= or raise the limit");
    return kFailure;
  } catch (const std::exception& failure) {
    LogFailure(failure);
    return StatusOf(failure);
  }
}

// mount(8)'s codes: 1 is wrong usage, and 32 a mount that failed.
int AsMountStatus(ExitStatus status) { return status == kSuccess ? 0 : status == kWrongUsage ? 1 : 32; }

int Main(std::span<char*> argv) {
  OpenClosedStandardStreams();
  RaiseOpenFileLimit();
  KeepFreedMemory();
  std::signal(SIGPIPE, SIG_DFL);  // A closed pipe ends a command quietly, whatever its parent arranged.
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is a write error, so that output is cleaned up.
  std::signal(SIGCHLD, SIG_DFL);
  if (argv.empty()) return kWrongUsage;
  if (const std::optional<int> status = RunCacheWriter(argv)) return *status;
  const std::vector<std::string> words = TakeArguments(argv.subspan(1));
  if (Path(argv[0]).filename() == "mount.tensormount") return AsMountStatus(Run(ParseMountHelperLine, words));
  return Run(ParseCommandLine, words);
}

}  // namespace
}  // namespace tensormount

int main(int argc, char** argv) { return tensormount::Main({argv, argv + argc}); }
