#pragma once

// The Folder implementation for local directories.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// A local directory, as LocalFolder returns it. A subclass can redirect its paths to other locations on disk.
class DiskFolder : public Folder {
 public:
  DiskFolder(const Path& path, Runtime& runtime);

  std::string Describe(const std::string& name) const override;
  std::vector<FolderEntry> List(const std::string& name) const override;

 protected:
  // Returns `path` with every symlink resolved.
  virtual Path Canonical(const Path& path) const;
  // The real path to use for `path` in a system call that follows symlinks.
  virtual Path OnDisk(const Path& path) const { return path; }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override;
  SourcePtr OpenFile(const std::string& name) const override;

  const Path& absolute() const { return absolute_; }
  Runtime& runtime() const { return *runtime_; }

 private:
  bool IsHidden(const Path& path) const;
  FolderEntry FindLinked(const std::string& parent, const std::string& link) const;
  bool LinksToAncestor(const Path& link, Path parent) const;
  void LimitToTargetPath(const Path& link, Attributes& attributes) const;

  std::string as_typed_;
  Path absolute_;  // Absolute, because the daemon changes its working directory.
  RuntimePtr runtime_;
};

}  // namespace tensormount
