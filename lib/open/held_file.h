#pragma once

// The store's record of one file in a shrunk folder.

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

// In the backing tree of a shrunk folder, each name of a shrunk file is a symlink whose target only encodes a key. The
// file's original inode is truncated and kept in the store under that key (the "held file"), so that its number, mode,
// owner and extended attributes are preserved. docs/store.md has the layout.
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
  // The start of each symlink's target. No such path can exist, so nothing is read or written through it by mistake.
  static constexpr std::string_view kLinkPrefix = "/dev/null/tensormount/";
  // Returns the key in a symlink's target, or nullopt if the target does not have that form.
  static std::optional<std::string> KeyIn(std::string_view link_text);
  static std::optional<std::string> KeyAt(const Path& path) { return KeyIn(LinkTarget(path).value_or("").native()); }

  // `folder` is the shrunk folder's directory in the store.
  HeldFile(const Path& folder, std::string key) : stem_(folder.native() + "/held/" + key), key_(std::move(key)) {}

  const std::string& key() const { return key_; }
  // An extra hard link to the symlink. Its link count tells how many names the file still has.
  Path link() const { return stem_ + ".link"; }
  // The inode is under one of these two names. Renaming it is what makes the file shrunk, or plain again.
  Path plain_inode() const { return stem_ + ".file"; }
  Path empty_inode() const { return stem_ + ".empty"; }
  Path record() const { return stem_ + ".json"; }
  Path spare() const { return stem_ + ".spare"; }

  // Returns nullopt while the file is plain. Throws if the store has neither a plain inode nor a complete shrunk
  // record.
  std::optional<ShrunkFile> Read() const;
  ShrunkFile ReadRecord() const;
  void WriteRecord(const ShrunkFile& shrunk) const;
  nlink_t CountNames() const;
  // Converts the held inode's status into the status that users of the mounted folder see.
  struct stat Describe(struct stat inode, const std::optional<ShrunkFile>& shrunk) const;

 private:
  std::string stem_;
  std::string key_;
};

}  // namespace tensormount::store
