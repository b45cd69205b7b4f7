#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/handle.h"

namespace tensormount {

File::File(const Path& path, int flags, mode_t mode) : descriptor_(-1), name_(path) {
  descriptor_ = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor_ < 0) throw SystemError(name_, (flags & O_CREAT) != 0 ? "create it" : "open it");
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::Temporary() {
  const std::string folder = FromEnvironment({"TMPDIR"}, "/var/tmp");
  const std::string name = "a temporary file in " + folder + " (TMPDIR)";
  std::string path = folder + "/tensormount-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) throw SystemError(name, "create it");
  unlink(path.c_str());
  return {descriptor, name};
}

struct stat File::Status() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw SystemError(name_, "examine it");
  return status;
}

uint32_t File::FilesystemType() const {
  struct statfs filesystem {};
  if (fstatfs(descriptor_, &filesystem) != 0) throw SystemError(name_, "examine it");
  return filesystem.f_type;
}

size_t File::ReadSome(uint64_t offset, MutableByteSpan into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = pread(descriptor_, &into[done], into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw SystemError(name_, "read it");
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

Bytes File::Read(Extent extent) const {
  Buffer buffer(extent.size);
  if (ReadSome(extent.offset, buffer.span()) != extent.size) throw SystemError(name_, "read it", EIO);
  return std::move(buffer).Share();
}

void File::Write(ByteSpan bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw SystemError(name_, "write it");
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
}

void File::WriteAt(uint64_t offset, ByteSpan bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw SystemError(name_, "write it");
    done += std::max<ssize_t>(count, 0);
  }
}

void File::Sync() const {
  // EINVAL: this filesystem has nothing to flush.
  if (fsync(descriptor_) != 0 && errno != EINVAL) throw SystemError(name_, "write it");
}

void File::Close() {
  if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) throw SystemError(name_, "write it");
}

Bytes File::Map(Extent extent) const {
  if (extent.size == 0) return {};
  const uint64_t lead = extent.offset % static_cast<uint64_t>(getpagesize());
  const size_t length = lead + extent.size;
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, static_cast<off_t>(extent.offset - lead));
  if (start == MAP_FAILED) throw SystemError(name_, "map it");
  const auto unmap = [start, length](const uint8_t*) { munmap(start, length); };
  return {{static_cast<const uint8_t*>(start) + lead, unmap}, extent.size};
}

std::optional<struct stat> LinkStatus(const Path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
  throw SystemError(path.native(), "examine it");
}

std::optional<Path> LinkTarget(const Path& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size >= 0) return std::string(target.data(), size);
  if (errno == EINVAL || errno == ENOENT || errno == ENOTDIR) return std::nullopt;
  throw SystemError(path.native(), "examine it");
}

Path FollowLinks(Path path, const std::function<bool(const Path&)>& stops_at) {
  for (int links = 0; !stops_at(path) && links < kMaxLinks; ++links) {
    const std::optional<Path> target = LinkTarget(path);
    if (!target) break;
    path = WithParentResolved(path.parent_path() / *target);
  }
  return path;
}

Path WithParentResolved(const Path& path) {
  const Path whole = std::filesystem::absolute(path);
  const bool has_name = whole.has_filename() && whole.filename() != "." && whole.filename() != "..";
  std::error_code failure;
  const Path folder = std::filesystem::weakly_canonical(has_name ? whole.parent_path() : whole, failure);
  if (failure) throw SystemError(path.native(), "examine it", failure.value());
  if (has_name) return folder / whole.filename();
  return folder.has_filename() ? folder : folder.parent_path();
}

bool IsWithin(const Path& path, const Path& folder) {
  const std::string_view whole = path.native();
  const std::string_view start = folder.native();
  if (start.ends_with('/'))
    return whole.starts_with(start) || (!whole.empty() && whole == start.substr(0, start.size() - 1));
  return start.empty() || (whole.starts_with(start) && (whole.size() == start.size() || whole[start.size()] == '/'));
}

std::vector<std::string> NamesIn(const Path& folder, const std::string& name) {
  const Handle<DIR, closedir> listing(opendir(folder.c_str()));
  if (!listing) throw SystemError(name, "list it");
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(listing.get());  // NOLINT(concurrency-mt-unsafe): the listing is ours alone
    if (entry == nullptr) break;
    if (const std::string_view child = entry->d_name; child != "." && child != "..") names.emplace_back(child);
  }
  if (errno != 0) throw SystemError(name, "list it");
  return names;
}

bool IsContainedPath(std::string_view name) {
  if (name.empty() || name.front() == '/' || name.find('\0') != std::string_view::npos) return false;
  return ("/" + std::string(name) + "/").find("/../") == std::string::npos;
}

}  // namespace tensormount
