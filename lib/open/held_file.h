#pragma once

// What the store keeps for one shrunk file, apart from its pack: its original inode and its metadata.

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

// The store holds each shrunk folder's real directory tree. In that tree, each name of a shrunk file is a placeholder
// symlink whose target only encodes a key. The file's original inode is truncated and kept in the held/ directory under
// that key, which preserves its inode number, mode, owner and extended attributes. docs/store.md has the layout.
namespace tensormount::store {

inline constexpr uint64_t kFolderVersion = 2;

// Shrunk files and folders are identified by keys of 32 hex digits.
inline bool IsKey(std::string_view text) { return text.size() == 32 && FromHex(text); }

// The properties of a shrunk file that are lost when its inode is truncated.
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
  // An extra hard link to the placeholder symlink. Each name of the shrunk file is a hard link to that symlink too, so
  // the link count shows how many names the file still has.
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
  // Converts `inode`, the stat of the inode that the store keeps, into the stat that users of the mounted folder see.
  struct stat Describe(struct stat inode, const std::optional<ShrunkFile>& shrunk) const;

 private:
  std::string stem_;
  std::string key_;
};

}  // namespace tensormount::store
