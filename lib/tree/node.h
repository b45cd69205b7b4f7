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
  // The tensor that a file's extended attributes describe. It lasts as long as the tree.
  const Tensor* tensor = nullptr;
  bool repeats_data = false;  // Its bytes are counted elsewhere in the tree, so `du` should not count them again.
  // The attributes of the node's own source, which may be stricter than those of the rest of the tree.
  Attributes attributes;
  std::optional<timespec> modified;       // Set if the node has its own modification time.
  std::exception_ptr failure;             // Set if the node is empty only because its model failed to open.
  const FolderEntry* original = nullptr;  // The folder entry that the node shows, if any. It lasts as long as the tree.
};

// A list of named nodes, each of which keeps its index. Any method may throw, and any thread may call it.
class Directory {
 public:
  virtual ~Directory() = default;

  virtual size_t size() const = 0;
  virtual std::string NameAt(size_t index) const = 0;
  virtual Node At(size_t index) const = 0;
  virtual std::optional<size_t> Find(std::string_view name) const = 0;
  // The parts of the model that a copy of this directory would lack.
  virtual std::vector<Skipped> Omissions() const { return {}; }
};

// Made when it is first looked into, so that listing its parent costs nothing.
DirectoryPtr Lazily(std::function<DirectoryPtr()> make);
// Wraps `directory`, replacing its Omissions with `omissions`.
DirectoryPtr WithOmissions(const DirectoryPtr& directory, std::function<std::vector<Skipped>()> omissions);

// The entries of both directories. `first` wins if names collide. The result reports no omissions.
DirectoryPtr Overlaid(const DirectoryPtr& first, const DirectoryPtr& second);

// Entries that are each made when first needed and then kept.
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

// Returns the node at `path` below `root`, or nullopt. If a node on the way has a `failure`, returns that node instead.
// The result's attributes are restricted by those of its ancestors.
std::optional<Node> Resolve(const DirectoryPtr& root, const Path& path);

}  // namespace tensormount
