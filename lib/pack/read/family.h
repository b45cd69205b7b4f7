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
  // `waiting` has the identities of the packs that are opening this one, to use a file of it as their plain base.
  Family(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime,
         std::vector<Digest> waiting = {});

  const Contents& root() const { return *members_.front(); }
  // The root comes first.
  const std::vector<std::shared_ptr<Contents>>& members() const { return members_; }
  const std::vector<FoundBase>& base_files() const { return base_files_; }
  CheckLevel check_level() const { return check_level_; }
  // The lowest that finds damage, and is enough for where its members are.
  CheckLevel quickest_level() const { return quickest_level_; }
  // Equal only for families that serve equal bytes, after equal checks.
  const Key& IdentityAt(CheckLevel level) const;

 private:
  void RequirePinned() const;
  void ChooseCheckLevel();
  ReferredFile FindBase(const Contents& dependent, const Manifest::BaseFile& wanted);
  // Empty unless `pack` has the file, and may be the base of `dependent`.
  ReferredFile FindIn(const std::shared_ptr<Contents>& pack, const Contents& dependent,
                      const Manifest::BaseFile& wanted);
  ReferredFile FindInAnyPack(std::span<const FolderPtr> folders, const Contents& dependent,
                             const Manifest::BaseFile& wanted);
  ReferredFile FindInOtherSteps(const Contents& dependent, const Manifest::BaseFile& wanted);
  // The writer counted on a plain base costing nothing to read, so a pack that holds it is opened as a family of its
  // own.
  SourcePtr OpenAsPlainFile(std::span<const FolderPtr> folders, const Manifest::BaseFile& wanted,
                            std::exception_ptr& failure);
  // Null if there is no such file. One that does not open leaves why in `failure`.
  std::shared_ptr<Contents> TryToOpen(const FolderPtr& folder, const std::string& name, std::exception_ptr& failure);
  std::vector<std::shared_ptr<Contents>> OpenAllIn(const FolderPtr& folder);

  const RuntimePtr runtime_;
  Search search_;
  std::vector<Digest> waiting_;
  std::map<const Contents*, std::shared_ptr<const Family>> holders_of_plain_bases_;
  std::vector<std::shared_ptr<Contents>> members_;
  std::vector<FoundBase> base_files_;
  std::map<std::string, std::shared_ptr<Contents>> seen_;  // By name, while references are being resolved.
  CheckLevel check_level_ = CheckLevel::kNone;
  CheckLevel quickest_level_ = CheckLevel::kDecodedXxh3;
  std::array<Once<Key>, 4> identities_;
};

}  // namespace tensormount::pack
