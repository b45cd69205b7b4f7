#include "source/local_file.h"

#include <sys/stat.h>

namespace tensormount {
namespace {

constexpr uint64_t kPage = 4 * kKiB;

// Returns how much padding to put before the data in a read buffer. On AMD processors, a copy is five times slower if
// the destination address is a few bytes ahead of the source address, modulo the page size. An aligned buffer hits that
// case whenever `extent` starts in the last few bytes of a page.
uint64_t PaddingBefore(Extent extent) {
  return extent.size >= 16 * kPage && extent.offset % kPage > kPage - 32 ? kPage / 2 : 0;
}

class LocalFile final : public Source {
 public:
  LocalFile(std::shared_ptr<const OpenFile> file, std::string path, RuntimePtr runtime)
      : Source(file->status().st_size), runtime_(std::move(runtime)), file_(std::move(file)), path_(std::move(path)) {}

  std::string name() const override { return file_->name(); }
  Key identity() const override { return file_->identity(); }
  // Leaves out the device and inode numbers, which differ between the clients of a network filesystem.
  Key version() const override {
    const struct stat& status = file_->status();
    return MakeKey("version", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                   status.st_ctim.tv_nsec);
  }
  Attributes attributes() const override { return file_->attributes(); }
  Path disk_path() const override { return path_; }
  std::optional<Bytes> Map(Extent extent) const override { return file_->Map(extent); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    const uint64_t lead = PaddingBefore(extent);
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

  // Used when the caller accepts damaged data, so that a bad sector loses only its own page and not the whole range.
  void ReadPageByPage(Extent extent, Pieces& out, const ReadOptions& options) const {
    for (uint64_t page = extent.offset / kPage * kPage; page < extent.end(); page += kPage) {
      Read(extent.Overlap({page, kPage}), out, options);
    }
  }

  RuntimePtr runtime_;  // Declared first so that it outlives `file_`, which is registered with the runtime's OpenFiles.
  std::shared_ptr<const OpenFile> file_;
  std::string path_;
};

}  // namespace

SourcePtr OpenLocalFile(const Path& real_path, const Path& disk_path, const std::string& name, Runtime& runtime) {
  return std::make_shared<LocalFile>(runtime.files.Open(real_path, name), disk_path, runtime.shared_from_this());
}

}  // namespace tensormount
