#include "open/held_file.h"

#include "base/error.h"
#include "base/numbers.h"
#include "open/store_json.h"

namespace tensormount::store {

std::optional<std::string> HeldFile::KeyIn(std::string_view link_text) {
  if (!link_text.starts_with(kLinkPrefix)) return std::nullopt;
  const std::string key(link_text.substr(kLinkPrefix.size()));
  return IsKey(key) ? std::optional(key) : std::nullopt;
}

std::optional<ShrunkFile> HeldFile::Read() const {
  if (LinkStatus(plain_inode())) return std::nullopt;
  if (!LinkStatus(record())) FailLostRecord(kCorrupt, record());
  if (!LinkStatus(empty_inode())) FailLostRecord(kCorrupt, empty_inode());
  return ReadRecord();
}

ShrunkFile HeldFile::ReadRecord() const {
  const Json json = ReadChecked(record(), kFolderVersion);
  return {ParseDigest(json.at("sha256").get<std::string>()).value(), json.at("size"), TimeIn(json.at("modified")),
          TimeIn(json.at("changed"))};
}

void HeldFile::WriteRecord(const ShrunkFile& shrunk) const {
  WriteChecked(record(), kFolderVersion,
               {{"sha256", Hex(shrunk.sha256)},
                {"size", shrunk.size},
                {"modified", TimeAsJson(shrunk.modified)},
                {"changed", TimeAsJson(shrunk.changed)}});
}

nlink_t HeldFile::CountNames() const {
  const std::optional<struct stat> status = LinkStatus(link());
  return status ? status->st_nlink - 1 : 0;
}

struct stat HeldFile::Describe(struct stat inode, const std::optional<ShrunkFile>& shrunk) const {
  inode.st_nlink = inode.st_nlink - 1 + CountNames();
  if (!shrunk) return inode;
  inode.st_size = static_cast<off_t>(shrunk->size);
  // Report enough blocks for the uncompressed size. With fewer blocks, tools would treat the file as sparse.
  inode.st_blocks = static_cast<blkcnt_t>(DivideUp(shrunk->size, 512));
  inode.st_mtim = shrunk->modified;
  inode.st_ctim = shrunk->changed;
  return inode;
}

}  // namespace tensormount::store
