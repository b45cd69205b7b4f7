#pragma once

// The interface to a set of files, whether local, remote, or in an archive or pack.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "source/source.h"

namespace tensormount {

// The limit on connections to one server. Latency and per-connection bandwidth matter more here than the core count.
inline constexpr unsigned kMaxConnections = 40;

struct FolderEntry {
  // A key that changes whenever the file's size or modification time does.
  Key SizeAndTime() const { return MakeKey("listed", size, attributes.modified.tv_sec, attributes.modified.tv_nsec); }

  std::string name;
  bool is_folder = false;
  uint64_t size = 0;
  Attributes attributes;
  std::optional<FileId> id;  // Equal for two names of one file, on this machine or in one pack.
  bool is_special = false;   // A pipe, socket or device.
  std::optional<Stamp> stamp;
  std::optional<Digest> sha256;  // Set only if a listing or manifest records it.
  std::string disk_path;         // Absolute. Empty for a file in a pack, in an archive or on a server.
  std::string commit;            // Set only for a file on the Hub.
};

// Where a model's files are found. Names are relative and may lead into subfolders, never out. Thread-safe.
class Folder : public std::enable_shared_from_this<Folder> {
 public:
  virtual ~Folder() = default;

  // What a message calls the file `name`, or this folder if that is empty.
  virtual std::string Describe(const std::string& name) const = 0;
  // What is directly inside the subfolder `name`, or this folder if that is empty, in any order.
  virtual std::vector<FolderEntry> List(const std::string& name) const = 0;

  // Whether looking at a file costs a request.
  virtual bool is_remote() const { return false; }

  // How many files to examine in parallel, given the number of compute threads.
  unsigned Concurrency(unsigned threads) const { return is_remote() ? kMaxConnections : threads; }

  // Returns nullopt if there is no such entry. Throws if `name` would lead outside this folder.
  std::optional<FolderEntry> Find(const std::string& name) const;
  // Whether `name` is a subfolder.
  bool HasFolder(const std::string& name) const;
  // Throws if there is no such file.
  SourcePtr Open(const std::string& name) const;
  std::shared_ptr<const Folder> Subfolder(const std::string& name) const;

  // False for plain HTTP, and for a folder whose files may be read but not listed.
  bool CanList() const;
  // The regular files directly inside, in natural order.
  std::vector<FolderEntry> Files() const;
  // All entries at any depth, named by their paths, in byte order. An entry that `wanted` rejects is left out, and is
  // not descended into.
  std::vector<FolderEntry> Walk(const std::function<bool(const FolderEntry&)>& wanted = nullptr) const;

 protected:
  virtual std::optional<FolderEntry> FindEntry(const std::string& name) const = 0;
  virtual SourcePtr OpenFile(const std::string& name) const = 0;

 private:
  void RequireContained(const std::string& name) const;
};

using FolderPtr = std::shared_ptr<const Folder>;

// "a/b", or whichever of the two is not empty.
std::string JoinPath(const std::string& folder, const std::string& name);

}  // namespace tensormount
