#pragma once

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
  const Tensor* tensor = nullptr;  // What a file's extended attributes describe. It lasts as long as the tree.
  bool repeats_data = false;       // Its bytes are counted elsewhere in the tree, so `du` should pass over it.
  Attributes origin;               // It has no readers that this lacks, whatever the mount allows.
};

// An immutable list of named nodes. Any method may throw, and any thread may call it.
class Directory {
 public:
  virtual ~Directory() = default;

  virtual size_t size() const = 0;
  virtual std::string NameAt(size_t index) const = 0;
  virtual Node At(size_t index) const = 0;
  virtual std::optional<size_t> Find(std::string_view name) const = 0;
};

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

// The node at `path` below `root`, if there is one.
std::optional<Node> Resolve(const DirectoryPtr& root, const Path& path);

}  // namespace tensormount
