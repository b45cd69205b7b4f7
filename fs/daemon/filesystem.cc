#include "daemon/filesystem.h"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>

#include "process/log.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr std::string_view kStatusName = ".status.json";
// The size that stat reports for the status file. As in sysfs it is only an upper bound, since the text is generated
// when the file is opened.
constexpr uint64_t kStatusSize = 4096;

std::string StatusJson(const Counters& counters) {
  return fmt::format(R"({{"blocks_decoded": {}, "cache_hits": {}, "cache_bytes": {}, "cache_dropped": {}, )"
                     R"("source_bytes_read": {}, "errors": {}, "pid": {}}})"
                     "\n",
                     counters.blocks_decoded.load(), counters.cache_hits.load(), counters.cache_bytes.load(),
                     counters.cache_dropped.load(), counters.source_bytes_read.load(), counters.errors.load(),
                     getpid());
}

std::vector<std::pair<std::string_view, std::string>> ExtendedAttributes(const Node& node) {
  if (node.tensor == nullptr) return {};
  return {{"user.tensor.name", node.tensor->name},
          {"user.tensor.dtype", std::string(node.tensor->dtype->name)},
          {"user.tensor.shape", ShapeText(node.tensor->shape)}};
}

// `room` is the size of the caller's buffer. As in getxattr(2), 0 asks only for the value's length.
void ReplyWithValue(fuse_req_t request, std::string_view value, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, value.size());
  } else if (room < value.size()) {
    fuse_reply_err(request, ERANGE);
  } else {
    fuse_reply_buf(request, value.data(), value.size());
  }
}

}  // namespace

// Calls a request handler. Turns any exception into an errno reply and a log line, because exceptions must not unwind
// into libfuse.
template <auto kMethod, typename... Arguments>
void Filesystem::Dispatch(fuse_req_t request, InodeNumber inode, Arguments... arguments) {
  auto& self = *static_cast<Filesystem*>(fuse_req_userdata(request));
  try {
    (self.*kMethod)(request, inode, arguments...);
  } catch (const Cancelled&) {
    fuse_reply_err(request, EINTR);
  } catch (const std::exception& failure) {
    self.Report(inode, failure);
    fuse_reply_err(request, EIO);
  }
}

const fuse_lowlevel_ops& Filesystem::Operations() {
  static const fuse_lowlevel_ops kOperations = [] {
    fuse_lowlevel_ops operations{};
    operations.init = [](void* self, fuse_conn_info* connection) {
      connection->want &= ~(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
      // Raise the limit on outstanding background requests. With the default, a dozen concurrent readers make the
      // kernel stop its readahead, and a dozen stalled reads block all other reads.
      connection->max_background = 512;
      static_cast<Filesystem*>(self)->on_ready_();
    };
    operations.lookup = Dispatch<&Filesystem::Lookup>;
    operations.getattr = Dispatch<&Filesystem::GetAttributes>;
    operations.opendir = Dispatch<&Filesystem::OpenDirectory>;
    operations.readdir = Dispatch<&Filesystem::ReadDirectory<false>>;
    operations.readdirplus = Dispatch<&Filesystem::ReadDirectory<true>>;
    operations.open = Dispatch<&Filesystem::Open>;
    operations.read = Dispatch<&Filesystem::Read>;
    operations.release = Dispatch<&Filesystem::Release>;
    operations.getxattr = Dispatch<&Filesystem::GetExtendedAttribute>;
    operations.listxattr = Dispatch<&Filesystem::ListExtendedAttributes>;
    operations.statfs = Dispatch<&Filesystem::Statistics>;
    return operations;
  }();
  return kOperations;
}

Filesystem::Filesystem(Served served, Owner owner, bool wants_direct_io, std::function<void()> on_ready)
    : served_(std::move(served)),
      owner_(owner),
      runtime_(*served_.runtime),
      direct_io_(wants_direct_io ? DirectIo::Mode::kOn : DirectIo::Mode::kOff),
      watch_(runtime_.threads + 8, runtime_.options.stop),
      on_ready_(std::move(on_ready)),
      inodes_(served_.root),
      read_ahead_(inodes_, runtime_) {}

void Filesystem::Lookup(fuse_req_t request, InodeNumber parent, const char* name) {
  const Inodes::Listing listing = inodes_.List(parent);
  // Inode 0 means "no such name", which the kernel may cache for `entry_timeout`.
  fuse_entry_param entry{.entry_timeout = served_.is_fixed ? timeout() : 0};
  if (parent == Inodes::kRoot && name == kStatusName) {
    entry = EntryOf(Inodes::kStatus, NodeAt(Inodes::kStatus));
  } else if (const std::optional<size_t> index = listing.directory ? listing.directory->Find(name) : std::nullopt) {
    entry = EntryOf(listing.first + *index, listing.directory->At(*index));
  }
  fuse_reply_entry(request, &entry);
}

void Filesystem::GetAttributes(fuse_req_t request, InodeNumber inode, fuse_file_info* /*file*/) {
  const fuse_entry_param entry = EntryOf(inode, NodeAt(inode));
  fuse_reply_attr(request, &entry.attr, timeout());
}

void Filesystem::OpenDirectory(fuse_req_t request, InodeNumber inode, fuse_file_info* file) {
  inodes_.List(inode);
  file->cache_readdir = file->keep_cache = served_.is_fixed ? 1 : 0;
  fuse_reply_open(request, file);
}

template <bool kWithAttributes>
void Filesystem::ReadDirectory(fuse_req_t request, InodeNumber inode, size_t size, off_t offset,
                               fuse_file_info* /*file*/) {
  const Inodes::Listing listing = inodes_.List(inode);
  std::string reply(size, '\0');
  size_t used = 0;
  // Positions 0 and 1 are "." and "..".
  for (size_t place = offset; place < listing.directory->size() + 2; ++place) {
    const std::string name = place < 2 ? std::string(place + 1, '.') : listing.directory->NameAt(place - 2);
    const fuse_entry_param entry =
        place < 2 ? EntryOf(place == 0 ? inode : inodes_.ParentOf(inode), {.directory = listing.directory})
                  : EntryOf(listing.first + place - 2, listing.directory->At(place - 2));
    const auto next = static_cast<off_t>(place + 1);
    const size_t needed = kWithAttributes
                              ? fuse_add_direntry_plus(request, &reply[used], size - used, name.c_str(), &entry, next)
                              : fuse_add_direntry(request, &reply[used], size - used, name.c_str(), &entry.attr, next);
    if (needed > size - used) break;
    used += needed;
  }
  fuse_reply_buf(request, reply.data(), used);
}

void Filesystem::Open(fuse_req_t request, InodeNumber inode, fuse_file_info* file) {
  auto open = std::make_unique<FileHandle>();
  if (inode == Inodes::kStatus) {
    open->data = Literal(StatusJson(runtime_.counters));
    file->direct_io = 1;
  } else {
    open->data = inodes_.At(inode).data;
    open->read_ahead.emplace(read_ahead_, inode);
    file->keep_cache = 1;
    file->direct_io = direct_io_.is_on() ? 1 : 0;
  }
  file->fh = reinterpret_cast<uint64_t>(open.get());
  {
    const Lock lock(open_mutex_);
    open_.emplace(file->fh, std::move(open));
  }
  if (fuse_reply_open(request, file) != 0) Close(*file);  // The kernel sends no release for a failed open.
}

// The kernel treats a short reply as the end of the file, so this sends every byte or throws.
void Filesystem::Read(fuse_req_t request, InodeNumber /*inode*/, size_t size, off_t offset, fuse_file_info* file) {
  FileHandle& open = *reinterpret_cast<FileHandle*>(file->fh);  // NOLINT(performance-no-int-to-ptr): libfuse's handle
  const Extent wanted = Extent{static_cast<uint64_t>(offset), size}.Overlap({0, open.data->size()});
  Pieces pieces;
  if (wanted.size > 0) {
    const bool is_sequential = !open.read_ahead || open.read_ahead->RecordRead(*open.data, wanted);
    const ReadWatch::Ticket ticket(watch_, fuse_req_ctx(request)->pid);
    open.data->Read(wanted, pieces, {.stop = ticket.token(), .is_random = !is_sequential});
  }
  ReplyWithPieces(request, std::move(pieces));
}

void Filesystem::Release(fuse_req_t request, InodeNumber /*inode*/, fuse_file_info* file) {
  Close(*file);
  fuse_reply_err(request, 0);
}

void Filesystem::GetExtendedAttribute(fuse_req_t request, InodeNumber inode, const char* name, size_t size) {
  for (const auto& [key, value] : ExtendedAttributes(NodeAt(inode))) {
    if (key != name) continue;
    ReplyWithValue(request, value, size);
    return;
  }
  fuse_reply_err(request, ENODATA);
}

void Filesystem::ListExtendedAttributes(fuse_req_t request, InodeNumber inode, size_t size) {
  std::string keys;
  for (const auto& attribute : ExtendedAttributes(NodeAt(inode))) keys += std::string(attribute.first) + '\0';
  ReplyWithValue(request, keys, size);
}

// NOLINTNEXTLINE(readability-make-member-function-const): Dispatch needs a non-const method
void Filesystem::Statistics(fuse_req_t request, InodeNumber /*inode*/) {
  struct statvfs statistics {};
  statistics.f_bsize = statistics.f_frsize = 4096;
  statistics.f_blocks = DivideUp(served_.total_bytes, statistics.f_frsize);
  statistics.f_files = served_.file_count;
  statistics.f_namemax = NAME_MAX;
  fuse_reply_statfs(request, &statistics);
}

void Filesystem::Close(const fuse_file_info& file) {
  const Lock lock(open_mutex_);
  open_.erase(file.fh);
}

// How long the kernel may cache names and attributes, in seconds.
double Filesystem::timeout() const { return served_.is_fixed ? 1e9 : 1; }

Node Filesystem::NodeAt(InodeNumber inode) const {
  return inode == Inodes::kStatus ? Node{Zeros(kStatusSize)} : inodes_.At(inode);
}

fuse_entry_param Filesystem::EntryOf(InodeNumber inode, const Node& node) const {
  const mode_t readers = served_.attributes.ModeFor(owner_.default_gid) & node.attributes.ModeFor(owner_.default_gid);
  const uint64_t size = node.directory ? 0 : node.data->size();
  fuse_entry_param entry{.ino = inode, .attr_timeout = timeout(), .entry_timeout = timeout()};
  struct stat& status = entry.attr;
  status.st_ino = inode;
  status.st_mode = node.directory ? S_IFDIR | readers | readers >> 2 : S_IFREG | readers;
  // `find` may infer the number of subdirectories from a directory's link count. A count of 1 means "unknown".
  status.st_nlink = 1;
  status.st_uid = owner_.uid;
  status.st_gid = owner_.gid;
  status.st_size = static_cast<off_t>(size);
  status.st_blksize = 128 * kKiB;
  // Never report 0 blocks for a file with content, because copying tools would treat it as one large hole.
  status.st_blocks = static_cast<blkcnt_t>(node.repeats_data ? std::min<uint64_t>(size, 1) : DivideUp(size, 512));
  const bool has_own_time = node.original != nullptr && node.original->stamp;
  status.st_atim = status.st_mtim = status.st_ctim =
      has_own_time ? node.original->stamp->modified : node.modified.value_or(served_.attributes.modified);
  return entry;
}

void Filesystem::Report(InodeNumber inode, const std::exception& failure) {
  ++runtime_.counters.errors;
  if (logged_.IsNew(failure)) LogError(fmt::format("cannot read {}: {}", inodes_.PathOf(inode), Explain(failure)));
}

}  // namespace tensormount
