#include "source/local.h"

#include <fcntl.h>
#include <sys/resource.h>

namespace tensormount {
namespace {

namespace fs = std::filesystem;

// AMD processors copy at a fifth of their speed when the target lies a few bytes after the origin within a page, as an
// aligned buffer does for a range that starts at the very end of one.
uint64_t LeadFor(Extent extent) {
  constexpr uint64_t kPage = 4 * kKiB;
  return extent.size >= 16 * kPage && extent.offset % kPage > kPage - 32 ? kPage / 2 : 0;
}

class LocalFile final : public Source {
 public:
  LocalFile(File file, const struct stat& status, Counters& counters)
      : Source(status.st_size), file_(std::move(file)), opened_(status), counters_(counters) {}

  std::string name() const override { return file_.name(); }
  Key identity() const override {
    return MakeKey("file", opened_.st_dev, opened_.st_ino, opened_.st_size, opened_.st_mtim.tv_sec,
                   opened_.st_mtim.tv_nsec, opened_.st_ctim.tv_sec, opened_.st_ctim.tv_nsec);
  }
  Attributes attributes() const override { return Attributes::Of(opened_); }
  std::optional<Bytes> Map(Extent extent) const override {
    RequireUnchanged(true);
    return file_.Map(extent);
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions&) const override {
    const uint64_t lead = LeadFor(extent);
    Buffer buffer(lead + extent.size);
    const size_t count = file_.ReadSome(extent.offset, buffer.span().subspan(lead));
    counters_.source_bytes_read += count;
    RequireUnchanged(count == extent.size);  // Afterwards, so that a write during the read is seen.
    out.push_back(std::move(buffer).Share().Part({lead, extent.size}));
  }

  // Not ctime: a rename changes that too.
  void RequireUnchanged(bool read_in_full) const {
    const struct stat now = file_.Status();
    if (!read_in_full || now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
      throw Error(name(), "the file changed while it was in use", "open it again once it is complete");
    }
  }

  File file_;
  struct stat opened_;
  Counters& counters_;
};

class DiskFolder final : public Folder {
 public:
  DiskFolder(const Path& path, Counters& counters)
      : as_typed_(path), absolute_(fs::absolute(path.empty() ? "." : path)), counters_(counters) {}

  std::string Describe(const std::string& name) const override {
    return as_typed_.empty() && name.empty() ? "." : JoinPath(as_typed_, name);
  }

  std::vector<FolderEntry> List(const std::string& name) const override {
    std::error_code failure;
    const fs::directory_iterator listing(absolute_ / name, failure);
    if (failure) throw SystemError(Describe(name), "list it", failure.value());
    std::vector<FolderEntry> entries;
    for (const fs::directory_entry& item : listing) {
      struct stat status {};
      // A broken link, or one that loops, is listed as a file that will not open: a copy must not just lack it.
      const bool is_broken =
          stat(item.path().c_str(), &status) != 0 || (item.is_symlink() && LeadsBackUp(item.path(), name));
      if (is_broken || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
        entries.push_back(is_broken ? FolderEntry{item.path().filename()} : EntryOf(item.path().filename(), status));
      }
    }
    return entries;
  }

 private:
  static FolderEntry EntryOf(std::string name, const struct stat& status) {
    return {std::move(name), S_ISDIR(status.st_mode), static_cast<uint64_t>(status.st_size), Attributes::Of(status)};
  }

  bool LeadsBackUp(const Path& link, Path parent) const {
    std::error_code ignored;
    if (!fs::is_directory(link, ignored)) return false;
    for (; !parent.empty(); parent = parent.parent_path()) {
      if (fs::equivalent(link, absolute_ / parent, ignored)) return true;
    }
    return fs::equivalent(link, absolute_, ignored);
  }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    struct stat status {};
    if (stat((absolute_ / name).c_str(), &status) == 0) return EntryOf(name, status);
    if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG) return std::nullopt;
    throw SystemError(Describe(name), "open it");
  }

  SourcePtr OpenFile(const std::string& name) const override {
    // O_NONBLOCK: opening a pipe must not wait for a writer.
    const int descriptor = open((absolute_ / name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) throw SystemError(Describe(name), "open it");
    File file(descriptor, Describe(name));
    const struct stat status = file.Status();
    if (!S_ISREG(status.st_mode)) {
      throw Error(file.name(), "it is not a regular file", "save the model to a file first");
    }
    return std::make_shared<LocalFile>(std::move(file), status, counters_);
  }

  std::string as_typed_;
  Path absolute_;  // The daemon leaves its working folder.
  Counters& counters_;
};

}  // namespace

FolderPtr LocalFolder(const Path& path, Runtime& runtime) {
  return std::make_shared<DiskFolder>(path, runtime.counters);
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace tensormount
