#pragma once

// The interface to a set of files, whether local, remote, or in an archive or pack.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "source/source.h"

namespace tensormount {

// The limit on connections to one server. It does not depend on the core count, because downloads are limited by
// latency and by the bandwidth of each connection.
inline constexpr unsigned kMaxConnections = 40;

struct FolderEntry {
  // A key that changes whenever the file's size or modification time does.
  Key SizeAndTime() const { return MakeKey("listed", size, attributes.modified.tv_sec, attributes.modified.tv_nsec); }

  std::string name;
  bool is_folder = false;
  uint64_t size = 0;
  Attributes attributes;
  std::optional<FileId> id;  // Equal for two names of the same file, whether on this machine or inside one pack.
  bool is_special = false;   // A pipe, socket or device.
  std::optional<Stamp> stamp;
  std::optional<Digest> sha256;  // Set only if a listing or manifest records it.
  std::string disk_path;         // The absolute path. Empty for a file in a pack, in an archive or on a server.
  std::string commit;            // The git commit. Set only for a file on the Hugging Face Hub.
};

// A folder that holds a model's files. File names are relative paths, which may lead into subfolders but never out of
// the folder. Thread-safe.
class Folder : public std::enable_shared_from_this<Folder> {
 public:
  virtual ~Folder() = default;

  // Returns the path or URL to show in messages for the file `name`. An empty `name` means this folder.
  virtual std::string Describe(const std::string& name) const = 0;
  // Lists the entries directly inside the subfolder `name`, in any order. An empty `name` means this folder.
  virtual std::vector<FolderEntry> List(const std::string& name) const = 0;

  // Whether examining a file costs a network request.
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

  // Whether List works. It fails on an ordinary HTTP server, and on a folder whose files may be read but not listed.
  bool CanList() const;
  // Lists the regular files directly inside this folder, in natural order ("2" before "10").
  std::vector<FolderEntry> Files() const;
  // Lists all entries recursively. Each is named by its relative path, and they are sorted bytewise. An entry that
  // `wanted` rejects is left out, together with everything inside it.
  std::vector<FolderEntry> Walk(const std::function<bool(const FolderEntry&)>& wanted = nullptr) const;

 protected:
  virtual std::optional<FolderEntry> FindEntry(const std::string& name) const = 0;
  virtual SourcePtr OpenFile(const std::string& name) const = 0;

 private:
  void RequireContained(const std::string& name) const;
};

using FolderPtr = std::shared_ptr<const Folder>;

// Returns "folder/name". If either argument is empty, returns the other.
std::string JoinPath(const std::string& folder, const std::string& name);

}  // namespace tensormount
