#pragma once

#include <map>

#include "base/once.h"
#include "pack/pack.h"
#include "pack/read/contents.h"

namespace tensormount::pack {

// A pack, and the bases that its chunks rest on. Thread-safe.
class Family {
 public:
  // `name` is the first shard's in `folder`.
  Family(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime);

  const Contents& root() const { return *members_.front(); }
  // The root comes first.
  const std::vector<std::shared_ptr<Contents>>& members() const { return members_; }
  CheckLevel check_level() const { return check_level_; }
  // Equal only for families that serve equal bytes, after equal checks.
  const Key& IdentityAt(CheckLevel level) const;
  const Key& identity() const { return IdentityAt(check_level_); }

 private:
  void RequirePinned() const;
  void ChooseCheckLevel();
  FileInPack FindBase(const Contents& dependent, const Manifest::BaseFile& wanted);
  // Null if there is no such file. One that does not open leaves why in `failure`.
  std::shared_ptr<Contents> TryToOpen(const FolderPtr& folder, const std::string& name, std::exception_ptr& failure);
  std::vector<std::shared_ptr<Contents>> OpenAllIn(const FolderPtr& folder);

  const RuntimePtr runtime_;
  const Search search_;
  std::vector<std::shared_ptr<Contents>> members_;
  std::map<std::string, std::shared_ptr<Contents>> seen_;  // By name, while references are being resolved.
  CheckLevel check_level_ = CheckLevel::kNone;
  std::array<Once<Key>, 4> identities_;
};

}  // namespace tensormount::pack
