#pragma once

// Finds and opens the bases that a pack depends on.

#include <map>

#include "base/once.h"
#include "pack/pack.h"
#include "pack/read/contents.h"

namespace tensormount::pack {

// A pack (the root) together with all of the bases that its chunks depend on. Thread-safe.
class PackWithBases {
 public:
  // `name` is the file name of the first shard in `folder`. `enclosing_packs` guards against cycles: it has the
  // manifest hashes of the packs that are opening this one, to use one of its files in place of an unpacked base.
  PackWithBases(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime,
                std::vector<Digest> enclosing_packs = {});

  const Contents& root() const { return *members_.front(); }
  // The root comes first.
  const std::vector<std::shared_ptr<Contents>>& members() const { return members_; }
  const std::vector<FoundBase>& base_files() const { return base_files_; }
  CheckLevel check_level() const { return check_level_; }
  // The cheapest check level that still detects damage. It is higher if the pack is pinned or any member is remote.
  CheckLevel quickest_level() const { return quickest_level_; }
  // A cache key that is equal only for sets of packs and bases that serve the same bytes after the same checks.
  const Key& IdentityAt(CheckLevel level) const;

 private:
  // Which packs a search considers. A pack with bases of its own may turn out to be unreadable or to form a cycle, so
  // such a pack is used only when no better copy of the base exists.
  enum class Candidates { kWithoutBases, kAll };

  void RequirePinned() const;
  void ChooseCheckLevel();
  // The folders in `search_.bases`, followed by those of `dependent` and of the root.
  std::vector<FolderPtr> FoldersToSearch(const Contents& dependent) const;
  PlainSearchResult FindPlainFile(const Manifest::BaseFile& wanted, std::span<const FolderPtr> folders,
                                  SearchScope scope) const;
  // These find a base that was an ordinary file, or was in a pack, when `dependent` was written. Each also accepts the
  // other form, and throws if the base is missing.
  SourcePtr FindUnpackedBase(const Contents& dependent, const Manifest::BaseFile& wanted);
  ReferredFile FindPackedBase(const Contents& dependent, const Manifest::BaseFile& wanted);
  // Returns a copy of `wanted` from `search_.bases` if there is one, since the user may have named that folder because
  // `found` is damaged. Otherwise returns `found`.
  SourcePtr PreferUsersCopy(const SourcePtr& found, const Manifest::BaseFile& wanted);
  // Returns an empty result unless `pack` has the file and may be a base of `dependent`.
  ReferredFile FindIn(const std::shared_ptr<Contents>& pack, const Contents& dependent,
                      const Manifest::BaseFile& wanted);
  ReferredFile FindInAnyPack(std::span<const FolderPtr> folders, const Contents& dependent,
                             const Manifest::BaseFile& wanted, Candidates candidates);
  ReferredFile FindInOtherSteps(const Contents& dependent, const Manifest::BaseFile& wanted);
  // Finds, inside a pack, a base that was an ordinary file when the dependent pack was written. The writer assumed that
  // this base has no delta chain of its own, so the pack that holds it is opened as a separate PackWithBases.
  SourcePtr OpenAsPlainFile(std::span<const FolderPtr> folders, const Manifest::BaseFile& wanted, Candidates candidates,
                            std::exception_ptr& failure);
  // Returns null if the pack does not exist or fails to open. The first such error is saved in `failure`.
  std::shared_ptr<Contents> TryToOpen(const FolderPtr& folder, const std::string& name, std::exception_ptr& failure);
  std::vector<std::shared_ptr<Contents>> OpenAllIn(const FolderPtr& folder);

  const RuntimePtr runtime_;
  Search search_;
  std::vector<Digest> enclosing_packs_;
  std::map<const Contents*, std::shared_ptr<const PackWithBases>> holders_of_plain_bases_;
  std::vector<std::shared_ptr<Contents>> members_;
  std::vector<FoundBase> base_files_;
  // Packs opened so far, by name. Used only in the constructor.
  std::map<std::string, std::shared_ptr<Contents>> opened_;
  CheckLevel check_level_ = CheckLevel::kNone;
  CheckLevel quickest_level_ = CheckLevel::kDecodedXxh3;
  std::array<Once<Key>, 4> identities_;
};

}  // namespace tensormount::pack
