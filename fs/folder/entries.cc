#include "folder/entries.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "store/held_file_steps.h"
#include "store/replace.h"

namespace tensormount::folder {
namespace {

constexpr size_t kMaxRecentFolders = 128;

// Opens `name` in the directory `parent`. Returns null if there is no such name.
InodeFd OpenAt(int parent, const std::string& name) {
  const int descriptor = openat(parent, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT) return nullptr;
  return std::make_shared<File>(Checked(descriptor), name);
}

InodeIdentity IdentityOf(const InodeFd& inode) {
  struct statx status {};
  Checked(statx(inode->descriptor(), "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status));
  if ((status.stx_mask & STATX_BTIME) == 0) status.stx_btime = {};
  return {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, status.stx_btime.tv_sec,
          status.stx_btime.tv_nsec};
}

InodeFd OpenHeld(const store::HeldFile& held, bool is_shrunk) {
  return std::make_shared<File>(is_shrunk ? held.empty_inode() : held.plain_inode(), O_PATH | O_NOFOLLOW);
}

}  // namespace

Entries::Entries(store::ShrunkFolder folder)
    : folder_(std::move(folder)), root_(std::make_shared<File>(folder_.tree(), O_PATH | O_DIRECTORY)) {
  const auto root = std::make_shared<Entry>();
  root->inode = root_;
  root->identity = IdentityOf(root_);
  root->number = kRoot;
  by_number_[kRoot] = root;
}

EntryPtr Entries::At(uint64_t number) {
  const Lock lock(mutex);
  const auto found = by_number_.find(number);
  if (found == by_number_.end()) throw ErrnoError(ESTALE);
  return found->second;
}

InodeFd Entries::InodeAt(uint64_t number) {
  const EntryPtr entry = At(number);
  const Lock lock(mutex);
  return Open(*entry);
}

InodeFd Entries::Open(Entry& entry) {
  if (InodeFd inode = entry.inode.lock()) return inode;
  InodeFd inode =
      entry.held ? OpenHeld(*entry.held, entry.is_shrunk) : OpenAt(Open(*entry.parent)->descriptor(), entry.name);
  if (!inode || IdentityOf(inode) != entry.identity) throw ErrnoError(ESTALE);
  entry.inode = inode;
  if (S_ISDIR(inode->Status().st_mode)) recent_folders_.push_back(inode);
  if (recent_folders_.size() > kMaxRecentFolders) recent_folders_.pop_front();
  return inode;
}

struct stat Entries::StatusOf(Entry& entry) {
  const struct stat status = Open(entry)->Status();
  return entry.held ? entry.held->Describe(status, entry.shrunk) : status;
}

std::optional<Entries::Child> Entries::FindChild(const InodeFd& parent, const std::string& name) {
  Child child{OpenAt(parent->descriptor(), name)};
  if (!child.inode) return std::nullopt;
  child.status = child.inode->Status();
  if (S_ISLNK(child.status.st_mode)) {
    std::array<char, 64> text{};
    const size_t size = Checked(readlinkat(child.inode->descriptor(), "", text.data(), text.size()));
    if (const std::optional<std::string> key = store::HeldFile::KeyIn({text.data(), size})) {
      child.held.emplace(folder_.folder(), *key);
      child.shrunk = child.held->Read();
      if (child.shrunk && store::IdAt(child.held->link()) != FileId::Of(child.status)) {
        store::SeparateCopies(folder_);
        throw ErrnoError(ESTALE);
      }
      child.inode = OpenHeld(*child.held, child.shrunk.has_value());
      child.status = child.held->Describe(child.inode->Status(), child.shrunk);
    }
  }
  child.identity = IdentityOf(child.inode);
  return child;
}

EntryPtr Entries::Find(const Child& child) {
  const auto found = numbers_.find(child.identity);
  return found == numbers_.end() ? nullptr : by_number_.at(found->second);
}

EntryPtr Entries::Remember(const EntryPtr& parent, const std::string& name, const Child& child) {
  EntryPtr entry = Find(child);
  if (!entry) {
    entry = std::make_shared<Entry>();
    entry->identity = child.identity;
    entry->number = ++last_number_;
    numbers_[child.identity] = entry->number;
    by_number_[entry->number] = entry;
  }
  SetLocation(*entry, parent, name);
  if (child.held && !entry->held) {
    SetHeld(*entry, child.held);
    entry->shrunk = child.shrunk;
    entry->is_shrunk = child.shrunk.has_value();
  }
  if (entry->inode.expired()) entry->inode = child.inode;
  ++entry->lookups;
  return entry;
}

void Entries::SetLocation(Entry& entry, const EntryPtr& parent, const std::string& name) {
  // Refuse to make an entry its own ancestor. That cycle could arise if directories are moved directly in the store,
  // bypassing the mount.
  for (const Entry* above = parent.get(); above != nullptr; above = above->parent.get()) {
    if (above == &entry) throw ErrnoError(ESTALE);
  }
  entry.parent = parent;
  entry.name = name;
}

InodeFd Entries::Forget(uint64_t number, uint64_t lookups) {
  const auto found = by_number_.find(number);
  if (number == kRoot || found == by_number_.end()) return nullptr;
  EntryPtr entry = found->second;
  entry->lookups -= std::min(lookups, entry->lookups);
  if (entry->lookups > 0) return nullptr;
  by_number_.erase(found);
  numbers_.erase(entry->identity);
  const std::optional<store::HeldFile> held = entry->held;
  SetHeld(*entry, std::nullopt);
  // If this was a deleted shrunk file, its inode and metadata are still in the store's held/ directory. Touch that
  // directory. The background shrinking process notices the new mtime and requests a Sweep, which deletes them.
  if (held && held->CountNames() == 0) utimensat(AT_FDCWD, folder_.held().c_str(), nullptr, 0);
  // Move the descriptor out, so that the caller can close it. The entry may live on, because its children point to it.
  return std::move(entry->unlinked_inode);
}

void Entries::SetHeld(Entry& entry, const std::optional<store::HeldFile>& held) {
  if (entry.held) by_key_.erase(entry.held->key());
  entry.held = held;
  if (held) by_key_[held->key()] = &entry;
}

void Entries::Sweep() {
  std::vector<store::HeldFile> nameless;
  for (const store::HeldFile& held : folder_.ListHeld()) {
    const bool is_open = by_key_.contains(held.key()) && !by_key_.at(held.key())->inode.expired();
    if (!is_open && held.CountNames() == 0 && !LinkStatus(held.spare())) nameless.push_back(held);
  }
  if (nameless.empty()) return;
  // Before deleting anything, walk the whole tree to confirm that these files have no names left. SeparateCopies does
  // the walk. Keep the mutex locked, or a concurrent rename could hide a name from the walk.
  const store::HeldNames names = store::SeparateCopies(folder_);
  for (const store::HeldFile& held : nameless) {
    if (!names.is_complete || names.by_key.contains(held.key())) continue;
    if (const auto known = by_key_.find(held.key()); known != by_key_.end()) {
      Entry& entry = *known->second;
      SetHeld(entry, std::nullopt);
      entry.shrunk.reset();
      entry.is_shrunk = false;
    }
    store::DeleteHeldFile(held);
  }
}

}  // namespace tensormount::folder
