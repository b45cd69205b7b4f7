// usage: ceiling FOLDER MOUNTPOINT
// The least a FUSE daemon can do: it serves a flat folder with one pread and one reply for each read.
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <vector>

namespace {

constexpr double kForever = 1e9;
constexpr fuse_ino_t kFirstFile = 2;

std::vector<std::string> names;
std::vector<int> descriptors;

fuse_entry_param EntryOf(fuse_ino_t inode) {
  fuse_entry_param entry{.ino = inode, .attr_timeout = kForever, .entry_timeout = kForever};
  if (inode >= kFirstFile) fstat(descriptors[inode - kFirstFile], &entry.attr);
  entry.attr.st_ino = inode;
  entry.attr.st_mode = inode >= kFirstFile ? S_IFREG | 0444 : S_IFDIR | 0555;
  return entry;
}

fuse_lowlevel_ops Operations() {
  fuse_lowlevel_ops operations{};
  // The same settings as tensormount, since libfuse's defaults are slower.
  operations.init = [](void*, fuse_conn_info* connection) {
    connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
    connection->max_background = 64;
  };
  operations.lookup = [](fuse_req_t request, fuse_ino_t, const char* name) {
    const auto found = std::ranges::find(names, name);
    const fuse_entry_param entry =
        found == names.end() ? fuse_entry_param{} : EntryOf(kFirstFile + (found - names.begin()));
    fuse_reply_entry(request, &entry);
  };
  operations.getattr = [](fuse_req_t request, fuse_ino_t inode, fuse_file_info*) {
    const fuse_entry_param entry = EntryOf(inode);
    fuse_reply_attr(request, &entry.attr, kForever);
  };
  operations.readdir = [](fuse_req_t request, fuse_ino_t, size_t, off_t place, fuse_file_info*) {
    std::array<char, 512> reply{};
    size_t size = 0;
    if (place < std::ssize(names)) {
      const fuse_entry_param entry = EntryOf(kFirstFile + place);
      size = fuse_add_direntry(request, reply.data(), reply.size(), names[place].c_str(), &entry.attr, place + 1);
    }
    fuse_reply_buf(request, reply.data(), size);
  };
  operations.open = [](fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
    file->keep_cache = 1;
    fuse_reply_open(request, file);
  };
  operations.read = [](fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, fuse_file_info*) {
    // Page-aligned, or the kernel copies at about half the speed. No request is larger.
    alignas(4096) thread_local std::array<char, 1 << 20> buffer;
    const ssize_t count = pread(descriptors[inode - kFirstFile], buffer.data(), size, offset);
    count < 0 ? fuse_reply_err(request, errno) : fuse_reply_buf(request, buffer.data(), count);
  };
  return operations;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  for (const auto& file : std::filesystem::directory_iterator(argv[1])) {
    names.push_back(file.path().filename());
    descriptors.push_back(open(file.path().c_str(), O_RDONLY));
  }
  fuse_args arguments = FUSE_ARGS_INIT(1, argv);
  const fuse_lowlevel_ops operations = Operations();
  fuse_session* session = fuse_session_new(&arguments, &operations, sizeof operations, nullptr);
  if (session == nullptr || fuse_session_mount(session, argv[2]) != 0 || fuse_daemonize(0) != 0) return 1;
  return fuse_session_loop_mt(session, fuse_loop_cfg_create());
}
