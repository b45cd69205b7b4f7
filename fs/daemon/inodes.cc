#include "daemon/inodes.h"

#include <mutex>

namespace tensormount {
namespace {

constexpr int kEntryIndexBits = 32;

size_t EntryIndexOf(InodeNumber inode) { return static_cast<uint32_t>(inode); }

}  // namespace

Node Inodes::At(InodeNumber inode) const {
  return inode == kRoot ? Node{.directory = root_} : ParentDirectoryOf(inode).directory->At(EntryIndexOf(inode));
}

Inodes::Listing Inodes::List(InodeNumber inode) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto known = listings_.find(inode); known != listings_.end()) return known->second;
  }
  const DirectoryPtr directory = At(inode).directory;
  if (!directory) return {};
  const std::lock_guard lock(mutex_);
  const auto [listing, is_new] =
      listings_.try_emplace(inode, Listing{directory, (directories_.size() + 1) << kEntryIndexBits});
  if (is_new) directories_.push_back({directory, inode});
  return listing->second;
}

InodeNumber Inodes::ParentOf(InodeNumber inode) const {
  return inode == kRoot ? kRoot : ParentDirectoryOf(inode).inode;
}

std::string Inodes::PathOf(InodeNumber inode) const {
  if (inode == kRoot || inode == kStatus) return ".";
  const NumberedDirectory parent = ParentDirectoryOf(inode);
  return JoinPath(parent.inode == kRoot ? "" : PathOf(parent.inode), parent.directory->NameAt(EntryIndexOf(inode)));
}

std::optional<InodeNumber> Inodes::Next(InodeNumber inode) const {
  if (EntryIndexOf(inode) + 1 >= ParentDirectoryOf(inode).directory->size()) return std::nullopt;
  return inode + 1;
}

Inodes::NumberedDirectory Inodes::ParentDirectoryOf(InodeNumber inode) const {
  const std::shared_lock lock(mutex_);
  return directories_.at((inode >> kEntryIndexBits) - 1);
}

}  // namespace tensormount
