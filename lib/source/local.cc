#include "source/local.h"

#include <sys/stat.h>

#include <deque>

#include "base/acl.h"
#include "base/note_name.h"
#include "base/wording.h"

namespace tensormount {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kPage = 4 * kKiB;

// AMD processors copy at a fifth of their speed when the target lies a few bytes after the start of the copy within a
// page, as an aligned buffer does for a range that starts at the very end of one.
uint64_t LeadFor(Extent extent) {
  return extent.size >= 16 * kPage && extent.offset % kPage > kPage - 32 ? kPage / 2 : 0;
}

class LocalFile final : public Source {
 public:
  LocalFile(std::shared_ptr<const OpenFile> file, RuntimePtr runtime)
      : Source(file->status().st_size), runtime_(std::move(runtime)), file_(std::move(file)) {}

  std::string name() const override { return file_->name(); }
  Key identity() const override { return file_->identity(); }
  // Without the device and inode, which differ between the clients of a network filesystem.
  Key version() const override {
    const struct stat& status = file_->status();
    return MakeKey("version", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                   status.st_ctim.tv_nsec);
  }
  Attributes attributes() const override { return file_->attributes(); }
  std::optional<Bytes> Map(Extent extent) const override { return file_->Map(extent); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    const uint64_t lead = LeadFor(extent);
    Buffer buffer(lead + extent.size);
    try {
      Fill(extent.offset, buffer.span().subspan(lead), options);
    } catch (const Error& failure) {
      failure.RethrowUnless(kDamage);
      if (!options.on_damage || extent.offset / kPage == (extent.end() - 1) / kPage) throw;
      return ReadPageByPage(extent, out, options);
    }
    out.push_back(std::move(buffer).Share().Part({lead, extent.size}));
  }

  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions&) const override {
    if (runtime_->options.stop.stop_requested()) throw Cancelled();
    file_->Read(offset, into);
    runtime_->counters.source_bytes_read += into.size();
  }

  // So that a bad sector costs no more than its own page.
  void ReadPageByPage(Extent extent, Pieces& out, const ReadOptions& options) const {
    for (uint64_t page = extent.offset / kPage * kPage; page < extent.end(); page += kPage) {
      Read(extent.Overlap({page, kPage}), out, options);
    }
  }

  RuntimePtr runtime_;  // First, since it owns what the file is registered with.
  std::shared_ptr<const OpenFile> file_;
};

// Resolves `path` a step at a time and stops at `folder`, where looking any further would be a request to ourselves.
bool LeadsInto(const Path& path, const Path& folder) {
  std::deque<Path> steps(path.begin(), path.end());
  Path reached;
  for (int links = 0; !steps.empty() && links <= kMostLinks;) {
    const Path next = (reached / steps.front()).lexically_normal();
    steps.pop_front();
    if (next == folder) return true;
    std::error_code not_a_link;
    const Path target = fs::read_symlink(next, not_a_link);
    if (not_a_link) {
      reached = next;
    } else {
      steps.insert(steps.begin(), target.begin(), target.end());
      ++links;
    }
  }
  return false;
}

FolderEntry EntryOf(std::string name, const Path& path, struct stat status) {
  status = LimitedByAcl(status, path);
  return {.name = std::move(name),
          .is_folder = S_ISDIR(status.st_mode),
          .size = static_cast<uint64_t>(status.st_size),
          .attributes = Attributes::Of(status),
          .id = FileId::Of(status),
          .is_special = !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode),
          .stamp = Stamp::Of(status),
          .disk_path = path};
}

class DiskFolder final : public Folder {
 public:
  DiskFolder(const Path& path, Runtime& runtime)
      : as_typed_(path), absolute_(fs::absolute(path.empty() ? "." : path)), runtime_(runtime.shared_from_this()) {}

  std::string Describe(const std::string& name) const override {
    return as_typed_.empty() && name.empty() ? "." : JoinPath(as_typed_, name);
  }

  std::vector<FolderEntry> List(const std::string& name) const override {
    std::vector<FolderEntry> entries;
    for (const std::string& child : NamesIn(absolute_ / name, Describe(name))) {
      if (child == kNoteName) {
        throw Error(kTemporary, Describe(name), "this shrunk folder is not mounted, so its files would be missed",
                    {"run ", Term::kStoreMountCommand});
      }
      const Path path = absolute_ / name / child;
      if (IsHidden(path)) continue;
      // What cannot be examined, such as a broken link or one that loops, is listed as a file that will not open: a
      // copy must not just lack it.
      struct stat status {};
      const bool is_broken = stat(path.c_str(), &status) != 0 || (S_ISDIR(status.st_mode) && LeadsBackUp(path, name));
      entries.push_back(is_broken ? FolderEntry{child} : EntryOf(child, path, status));
      LimitToWayThere(path, entries.back().attributes);
    }
    return entries;
  }

 private:
  bool IsHidden(const Path& path) const {
    const Path& hidden = runtime_->files.options().hidden;
    return !hidden.empty() && LeadsInto(path, hidden);
  }

  // A link lets in nobody whom a folder on the way to its target keeps out.
  static void LimitToWayThere(const Path& link, Attributes& attributes) {
    std::error_code ignored;
    if (!fs::is_symlink(link, ignored)) return;
    const Path here = fs::canonical(link.parent_path(), ignored);
    const auto is_above_link = [&](const Path& folder) {
      return std::ranges::mismatch(folder, here).in1 == folder.end();
    };
    for (Path folder = fs::canonical(link, ignored).parent_path(); !is_above_link(folder) && folder.has_relative_path();
         folder = folder.parent_path()) {
      if (const std::optional<struct stat> status = LinkStatus(folder))
        attributes.LimitTo({.mode = (LimitedByAcl(*status, folder).st_mode & 0111) << 2, .group = status->st_gid});
    }
  }

  bool LeadsBackUp(const Path& link, Path parent) const {
    std::error_code ignored;
    if (!fs::is_symlink(link, ignored)) return false;
    for (; !parent.empty(); parent = parent.parent_path()) {
      if (fs::equivalent(link, absolute_ / parent, ignored)) return true;
    }
    return fs::equivalent(link, absolute_, ignored);
  }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    if (IsHidden(absolute_ / name)) return std::nullopt;
    struct stat status {};
    if (stat((absolute_ / name).c_str(), &status) == 0) return EntryOf(name, absolute_ / name, status);
    if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG) return std::nullopt;
    throw SystemError(Describe(name), "open it");
  }

  SourcePtr OpenFile(const std::string& name) const override {
    if (IsHidden(absolute_ / name)) throw SystemError(Describe(name), "open it", ELOOP);
    return std::make_shared<LocalFile>(runtime_->files.Open(absolute_ / name, Describe(name)), runtime_);
  }

  std::string as_typed_;
  Path absolute_;  // The daemon leaves its working folder.
  RuntimePtr runtime_;
};

}  // namespace

FolderPtr LocalFolder(const Path& path, Runtime& runtime) { return std::make_shared<DiskFolder>(path, runtime); }

}  // namespace tensormount
