#pragma once

// What the store keeps for one shrunk file, apart from its pack: its original inode and its metadata.

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

// The store holds each shrunk folder's real directory tree. In that tree, a placeholder symlink stands at each path of
// a shrunk file. The symlink's target is not a real path, but contains the file's random key. The file's original inode
// is truncated, and is kept in the held/ directory under that key. Keeping the inode preserves the file's inode number,
// mode, owner and extended attributes. docs/store.md has the layout.
namespace tensormount::store {

inline constexpr uint64_t kFolderVersion = 2;

// Shrunk files and folders are identified by keys of 32 hex digits.
inline bool IsKey(std::string_view text) { return text.size() == 32 && FromHex(text); }

// A shrunk file's content hash, size and times. These are saved separately, because shrinking truncates the inode.
struct ShrunkFile {
  Digest sha256{};
  uint64_t size = 0;
  timespec modified{};
  timespec changed{};
};

class HeldFile {
 public:
  // The start of every placeholder symlink's target. No path under /dev/null can exist, so nothing can be read or
  // written through a placeholder by mistake.
  static constexpr std::string_view kLinkPrefix = "/dev/null/tensormount/";
  // Returns KEY if the symlink target `link_text` is kLinkPrefix followed by a valid KEY, and nullopt otherwise.
  static std::optional<std::string> KeyIn(std::string_view link_text);
  static std::optional<std::string> KeyAt(const Path& path) { return KeyIn(LinkTarget(path).value_or("").native()); }

  // `folder` is the shrunk folder's directory in the store.
  HeldFile(const Path& folder, std::string key) : stem_(folder.native() + "/held/" + key), key_(std::move(key)) {}

  const std::string& key() const { return key_; }
  // The path of the file's placeholder symlink in held/. Every path of the file in the shrunk folder is a hard link to
  // this symlink, so the symlink's link count shows how many such paths remain.
  Path link() const { return stem_ + ".link"; }
  // The file's inode has one of these two paths: KEY.file while it holds the data, and KEY.empty while the file is
  // shrunk. The rename between the two is the step that commits shrinking or restoring.
  Path plain_inode() const { return stem_ + ".file"; }
  Path empty_inode() const { return stem_ + ".empty"; }
  Path record() const { return stem_ + ".json"; }
  Path spare() const { return stem_ + ".spare"; }

  // Returns the shrunk file's metadata, or nullopt if the file is currently not shrunk. Throws if the file is shrunk
  // but the store has lost its inode or its metadata.
  std::optional<ShrunkFile> Read() const;
  ShrunkFile ReadRecord() const;
  void WriteRecord(const ShrunkFile& shrunk) const;
  nlink_t CountNames() const;
  // Returns the file's stat as the mount reports it. `inode` is the real stat of the file's inode in the store.
  struct stat Describe(struct stat inode, const std::optional<ShrunkFile>& shrunk) const;

 private:
  std::string stem_;
  std::string key_;
};

}  // namespace tensormount::store
