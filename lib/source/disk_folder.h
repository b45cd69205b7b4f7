#pragma once

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// What LocalFolder gives. A subclass can keep its files somewhere else than their paths say.
class DiskFolder : public Folder {
 public:
  DiskFolder(const Path& path, Runtime& runtime);

  std::string Describe(const std::string& name) const override;
  std::vector<FolderEntry> List(const std::string& name) const override;

 protected:
  // With every symlink followed.
  virtual Path Canonical(const Path& path) const;
  // What to give the system in the place of `path`, for a call that follows symlinks.
  virtual Path OnDisk(const Path& path) const { return path; }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override;
  SourcePtr OpenFile(const std::string& name) const override;

  const Path& absolute() const { return absolute_; }
  Runtime& runtime() const { return *runtime_; }

 private:
  bool IsHidden(const Path& path) const;
  FolderEntry FindLinked(const std::string& parent, const std::string& link) const;
  bool LeadsBackUp(const Path& link, Path parent) const;
  void LimitToWayThere(const Path& link, Attributes& attributes) const;

  std::string as_typed_;
  Path absolute_;  // The daemon leaves its working folder.
  RuntimePtr runtime_;
};

}  // namespace tensormount
