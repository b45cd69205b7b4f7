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

// If descriptor 0, 1 or 2 stayed closed, a model's file could be given that number, and then receive our output.
void OpenClosedStandardStreams() {
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

// Makes malloc keep freed memory. LMDB allocates new pages for each commit, and returning them to the kernel between
// commits takes longer than the write itself.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 512 * kKiB);
  mallopt(M_TRIM_THRESHOLD, 20 * kMiB);
}

// A network filesystem may report a failed write only when the file is closed.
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

// Converts to the exit codes of mount(8): 1 for wrong usage, and 32 for a failed mount.
int AsMountStatus(ExitStatus status) {
  if (status == kSuccess) return 0;
  return status == kWrongUsage ? 1 : 32;
}

int Main(std::span<char*> argv) {
  OpenClosedStandardStreams();
  RaiseOpenFileLimit();
  KeepFreedMemory();
  std::signal(SIGPIPE, SIG_DFL);  // Exit quietly on a closed pipe, even if the parent process ignored SIGPIPE.
  // Make a write past the file size limit fail instead of killing us, so that partial output is removed.
  std::signal(SIGXFSZ, SIG_IGN);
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
