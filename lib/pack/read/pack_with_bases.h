#pragma once

// Finds and opens a pack's bases: the other packs and ordinary files that it stores differences from.

#include <map>

#include "base/once.h"
#include "pack/pack.h"
#include "pack/read/contents.h"

namespace tensormount::pack {

// A pack, called the root, together with all of the packs and files that its chunks depend on. Thread-safe.
class PackWithBases {
 public:
  // `name` is the file name of the first shard in `folder`. Opening one pack can open another recursively (see
  // OpenAsPlainFile). To prevent cycles, `enclosing_packs` lists the manifest hashes of the packs that are
  // already being opened.
  PackWithBases(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime,
                std::vector<Digest> enclosing_packs = {});

  const Contents& root() const { return *members_.front(); }
  // The root pack, followed by the packs that it depends on.
  const std::vector<std::shared_ptr<Contents>>& members() const { return members_; }
  const std::vector<FoundBase>& base_files() const { return base_files_; }
  CheckLevel check_level() const { return check_level_; }
  // The cheapest check level that still detects damage. It includes SHA-256 if any of the packs is remote, or if the
  // user gave the expected hash of the manifest (`-o pin`).
  CheckLevel quickest_level() const { return quickest_level_; }
  // A cache key for this pack and everything that it depends on. Two keys are equal only if they stand for the same
  // bytes, verified at the same `level`.
  const Key& IdentityAt(CheckLevel level) const;

 private:
  // Which packs to consider when searching for a delta base. Self-contained packs (kWithoutBases) are the safer choice.
  // A pack that needs other files may turn out to be unreadable, or to form a dependency cycle.
  enum class Candidates { kWithoutBases, kAll };

  void RequirePinned() const;
  void ChooseCheckLevel();
  // Returns the folders that the caller gave in `search_.bases`, then the folder of `dependent`, then the root
  // pack's folder.
  std::vector<FolderPtr> FoldersToSearch(const Contents& dependent) const;
  PlainSearchResult FindPlainFile(const Manifest::BaseFile& wanted, std::span<const FolderPtr> folders,
                                  SearchScope scope) const;
  // Both functions find `wanted`, a delta base of the pack `dependent`, and throw if it is missing. Choose by where the
  // base was when `dependent` was written: FindUnpackedBase for an ordinary file, and FindPackedBase for a file in a
  // pack. Both still find the base if the user has since packed or unpacked it.
  SourcePtr FindUnpackedBase(const Contents& dependent, const Manifest::BaseFile& wanted);
  ReferredFile FindPackedBase(const Contents& dependent, const Manifest::BaseFile& wanted);
  // Returns a copy of `wanted` from the folders that the user named (`search_.bases`), or else `found`. The user may
  // have named a folder precisely because `found` is damaged.
  SourcePtr PreferUsersCopy(const SourcePtr& found, const Manifest::BaseFile& wanted);
  // Looks for the file `wanted` in `pack`. Returns an empty result if the file is absent, or if `pack` is
  // `dependent` itself.
  ReferredFile FindIn(const std::shared_ptr<Contents>& pack, const Contents& dependent,
                      const Manifest::BaseFile& wanted);
  ReferredFile FindInAnyPack(std::span<const FolderPtr> folders, const Contents& dependent,
                             const Manifest::BaseFile& wanted, Candidates candidates);
  ReferredFile FindInOtherSteps(const Contents& dependent, const Manifest::BaseFile& wanted);
  // Searches the packs in `folders` for `wanted`, a delta base that used to be an ordinary file. The writer gave that
  // file chain depth 1 (see manifest.h). Its packed copy may be deeper, and could push dependent chunks over the depth
  // limit. To keep that depth from counting, this function opens the pack as a separate PackWithBases, and returns the
  // file as an ordinary Source.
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
