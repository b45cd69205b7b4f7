#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

// In the tree beneath a shrunk folder, each name of a shrunk file is a symlink that only gives a key. The file's own
// inode is held aside under that key, emptied, so that its number, mode, owner and extended attributes stay as they
// are. docs/store.md has the layout.
namespace tensormount::store {

inline constexpr uint64_t kFolderVersion = 2;

// Shrunk files and folders go by keys: 32 hex digits.
inline bool IsKey(std::string_view text) { return text.size() == 32 && FromHex(text); }

// What an emptied inode no longer says.
struct ShrunkFile {
  Digest sha256{};
  uint64_t size = 0;
  timespec modified{};
  timespec changed{};
};

class HeldFile {
 public:
  // It leads nowhere, so that nothing can be read or written through it by mistake.
  static constexpr std::string_view kLinkPrefix = "/dev/null/tensormount/";
  // None unless that is the text of such a symlink.
  static std::optional<std::string> KeyIn(std::string_view link_text);
  static std::optional<std::string> KeyAt(const Path& path) { return KeyIn(LinkTarget(path).value_or("").native()); }

  // `folder` is the shrunk folder's own in the store.
  HeldFile(const Path& folder, std::string key) : stem_(folder.native() + "/held/" + key), key_(std::move(key)) {}

  const std::string& key() const { return key_; }
  // One more name of the symlink, so its count of links says whether the file has any others.
  Path link() const { return stem_ + ".link"; }
  // The inode is under one of these two names. Renaming it is what makes the file shrunk, or plain again.
  Path plain_inode() const { return stem_ + ".file"; }
  Path empty_inode() const { return stem_ + ".empty"; }
  Path record() const { return stem_ + ".json"; }
  Path spare() const { return stem_ + ".spare"; }

  // None while it is plain. Throws if it is neither.
  std::optional<ShrunkFile> Read() const;
  ShrunkFile ReadRecord() const;
  void WriteRecord(const ShrunkFile& shrunk) const;
  nlink_t CountNames() const;
  // As the file's users see it, given what its inode says.
  struct stat Describe(struct stat inode, const std::optional<ShrunkFile>& shrunk) const;

 private:
  std::string stem_;
  std::string key_;
};

}  // namespace tensormount::store
