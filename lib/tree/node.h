#pragma once

// The files and directories of a mounted tree, independent of FUSE.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/once.h"
#include "model/model.h"

namespace tensormount {

class Directory;
using DirectoryPtr = std::shared_ptr<const Directory>;

// A file or a directory. Nodes are made when asked for, and cheap to drop.
struct Node {
  SourcePtr data;
  DirectoryPtr directory;
  // The tensor that the file's extended attributes describe. The pointer is valid as long as the tree exists.
  const Tensor* tensor = nullptr;
  // True if this file's bytes also appear elsewhere in the tree, so that `du` should not count them again.
  bool repeats_data = false;
  // The permissions and times of the real file that supplies this node's data. These permissions may be stricter than
  // the rest of the mount's.
  Attributes attributes;
  std::optional<timespec> modified;  // Set if the node has its own modification time.
  std::exception_ptr failure;        // Set if the node is empty only because its model failed to open.
  // The entry of a real folder or archive that this node shows, if any. The pointer is valid as long as the tree
  // exists.
  const FolderEntry* original = nullptr;
};

// A list of named nodes, whose indexes never change. Any method may throw, and any thread may call it.
class Directory {
 public:
  virtual ~Directory() = default;

  virtual size_t size() const = 0;
  virtual std::string NameAt(size_t index) const = 0;
  virtual Node At(size_t index) const = 0;
  virtual std::optional<size_t> Find(std::string_view name) const = 0;
  // Lists the parts of the model that a copy of this directory would lack, such as tensors that could not be read.
  virtual std::vector<Skipped> Omissions() const { return {}; }
};

// Returns a directory that calls `make` only when its contents are first needed, so listing its parent costs nothing.
DirectoryPtr Lazily(std::function<DirectoryPtr()> make);
// Returns a directory with the same entries as `directory`, but whose Omissions() method calls `omissions`.
DirectoryPtr WithOmissions(const DirectoryPtr& directory, std::function<std::vector<Skipped>()> omissions);

// Returns a directory with the entries of both arguments. `first` wins if names collide. The result's Omissions() is
// empty.
DirectoryPtr Overlaid(const DirectoryPtr& first, const DirectoryPtr& second);

// A directory with a fixed list of names. Each entry's node is created when it is first needed, and then kept.
class FixedDirectory final : public Directory {
 public:
  void Add(std::string name, std::function<Node()> make);
  void AddText(std::string name, std::function<std::string()> make);

  size_t size() const override { return entries_.size(); }
  std::string NameAt(size_t index) const override { return entries_.at(index)->name; }
  Node At(size_t index) const override;
  std::optional<size_t> Find(std::string_view name) const override;

 private:
  struct Entry {
    std::string name;
    std::function<Node()> make;
    Once<Node> node;
  };
  std::vector<std::unique_ptr<Entry>> entries_;
  std::map<std::string_view, size_t> places_;
};

// Returns the node at `path` below `root`, or nullopt if there is none. The walk stops early at a directory whose model
// failed to open (`failure` is set), and returns that directory. The result's permissions are restricted by its
// ancestors' permissions.
std::optional<Node> Resolve(const DirectoryPtr& root, const Path& path);

}  // namespace tensormount
