#include "pack/read/pack_with_bases.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "pack/read/packed_file.h"
#include "pack/read/plain_base.h"
#include "source/file_identity.h"
#include "source/stream.h"

namespace tensormount::pack {
namespace {

// Whether `pack` itself needs the file `wanted` as a delta base. Such a pack is no substitute for that file. It may
// list an identical file, but it stores that file as a reference to `wanted`. Using it could thus form a cycle.
bool HasAsOwnBase(const Contents& pack, const Manifest::BaseFile& wanted) {
  return std::ranges::count(pack.manifest().base_files, wanted.sha256, &Manifest::BaseFile::sha256) > 0;
}

// Returns the error to throw when the pack `dependent` needs another pack, which is missing. `expected_path` is the
// first path that was tried. If a pack had the expected name but lacked the file `wanted`, pass it as `mismatched`.
// Pass null if there was no such pack.
Error MissingPackedBase(const std::string& dependent, const Manifest::BaseFile& wanted,
                        const std::string& expected_path, const Contents* mismatched) {
  const std::string file = fmt::format("{} with SHA-256 {}", Quoted(wanted.path), Hex(wanted.sha256));
  if (mismatched != nullptr) {
    return {kMalformed,
            mismatched->shards().name(),
            fmt::format("this is not the base of {}: it has no {}", dependent, file),
            {"put the right one in its place, or name its folder with ", Term::kBasesOption}};
  }
  if (expected_path == dependent) {
    return {kAbsent,
            dependent,
            "its base is missing: a pack of the same name from another folder, which has " + file,
            {"name that folder with ", Term::kBasesOption}};
  }
  return {kAbsent,
          expected_path,
          fmt::format("this base of {} is missing, and no other pack there has {}", dependent, file),
          {"put it there, or name its folder with ", Term::kBasesOption}};
}

}  // namespace

PackWithBases::PackWithBases(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime,
                             std::vector<Digest> enclosing_packs)
    : runtime_(runtime.shared_from_this()), search_(std::move(search)), enclosing_packs_(std::move(enclosing_packs)) {
  const auto root =
      std::make_shared<Contents>(folder, name, search_.shards ? *search_.shards : *folder, search_.salvage, runtime);
  opened_[folder->Describe(name)] = root;
  members_ = {root};
  RequirePinned();
  const auto find_base = [this](const Contents& dependent, const Manifest::BaseFile& wanted) {
    ReferredFile found =
        wanted.plain ? ReferredFile{.plain = FindUnpackedBase(dependent, wanted)} : FindPackedBase(dependent, wanted);
    base_files_.push_back({wanted, found.name(), found.plain});
    return found;
  };
  root->Resolve(find_base, search_.salvage);
  holders_of_plain_bases_.clear();
  opened_.clear();
  // These callbacks may capture references that do not outlive the constructor.
  search_.find_plain = nullptr;
  search_.list_other_steps = nullptr;
  ChooseCheckLevel();
}

void PackWithBases::RequirePinned() const {
  const Digest& own = root().manifest().header().sha256;
  if (!search_.pin || own == *search_.pin) return;
  throw Error(kCorrupt, root().shards().name(), "this is not the pinned pack: its identity is " + Hex(own),
              "get the pack that the pin is for, or pin this one if you trust it");
}

void PackWithBases::ChooseCheckLevel() {
  const bool is_on_server =
      (search_.shards && search_.shards->is_remote()) ||
      std::ranges::any_of(members_, [](const auto& member) { return member->folder()->is_remote(); });
  check_level_ = CheckLevelIn(*runtime_);
  if (is_on_server && runtime_->verify) check_level_ = CheckLevel::kStoredSha256;
  if (search_.pin) check_level_ = CheckLevel::kDecodedSha256;
  if (is_on_server || search_.pin) quickest_level_ = CheckLevel::kStoredSha256;
  if (std::ranges::none_of(base_files_, [](const FoundBase& base) { return base.plain != nullptr; })) return;
  // This pack depends on an ordinary file, which has no checksums. Only a checksum of the decoded bytes can reveal that
  // the file has changed, so that check is never skipped.
  const bool needs_sha256 =
      check_level_ >= CheckLevel::kStoredSha256 || std::ranges::any_of(search_.bases, &Folder::is_remote);
  check_level_ = needs_sha256 ? CheckLevel::kDecodedSha256 : CheckLevel::kDecodedXxh3;
}

const Key& PackWithBases::IdentityAt(CheckLevel level) const {
  return identities_.at(static_cast<size_t>(level)).Get([&] {
    KeyBuilder key;
    key.Add(static_cast<int>(level));
    for (const std::shared_ptr<Contents>& member : members_) {
      key.Add(member->shards().header().sha256);
      // At this level, SHA-256 proves that the stored bytes match the manifest. The manifest's hash then identifies the
      // data, so the key need not include the shard files.
      if (level >= CheckLevel::kStoredSha256) continue;
      for (const ModelFile& shard : member->shards().files()) key.Add(shard.stored->identity());
    }
    for (const FoundBase& base : base_files_) {
      if (base.plain) key.Add(base.plain->identity());
    }
    return key.Finish();
  });
}

std::vector<FolderPtr> PackWithBases::FoldersToSearch(const Contents& dependent) const {
  std::vector<FolderPtr> folders = search_.bases;
  for (const FolderPtr& beside : {dependent.folder(), root().folder()}) {
    if (std::ranges::count(folders, beside) == 0) folders.push_back(beside);
  }
  return folders;
}

PlainSearchResult PackWithBases::FindPlainFile(const Manifest::BaseFile& wanted, std::span<const FolderPtr> folders,
                                               SearchScope scope) const {
  return search_.find_plain && !folders.empty() ? search_.find_plain(wanted, folders, scope) : PlainSearchResult();
}

SourcePtr PackWithBases::FindUnpackedBase(const Contents& dependent, const Manifest::BaseFile& wanted) {
  const std::vector<FolderPtr> folders = FoldersToSearch(dependent);
  const PlainSearchResult plain = FindPlainFile(wanted, folders, SearchScope::kEverywhere);
  if (plain.found) return PreferUsersCopy(plain.found, wanted);
  std::exception_ptr failure;
  if (SourcePtr in_pack = OpenAsPlainFile(folders, wanted, Candidates::kAll, failure)) return in_pack;
  if (failure) std::rethrow_exception(failure);
  throw MissingPlainBase(dependent.shards().name(), wanted, plain.mismatched_file);
}

SourcePtr PackWithBases::PreferUsersCopy(const SourcePtr& found, const Manifest::BaseFile& wanted) {
  const SourcePtr users = FindPlainFile(wanted, search_.bases, SearchScope::kGivenLocalFolders).found;
  if (users) {
    // For a large file, the search compared only a sample of the bytes, so the user's copy may still be damaged. Hash
    // all of it before preferring it to `found`. Skip the hash if the user's copy and `found` are the same file.
    const bool is_usable =
        IsSameFile(*users, *found) || Sha256Of(*users, {.stop = runtime_->options.stop}) == wanted.sha256;
    return is_usable ? users : found;
  }
  std::exception_ptr ignored;
  const SourcePtr in_pack = OpenAsPlainFile(search_.bases, wanted, Candidates::kWithoutBases, ignored);
  return in_pack ? in_pack : found;
}

ReferredFile PackWithBases::FindPackedBase(const Contents& dependent, const Manifest::BaseFile& wanted) {
  std::exception_ptr failure;
  std::shared_ptr<Contents> mismatched;
  const auto find_by_name = [&](std::span<const FolderPtr> folders) -> ReferredFile {
    for (const FolderPtr& folder : folders) {
      const std::shared_ptr<Contents> pack = TryToOpen(folder, wanted.pack_name, failure);
      if (ReferredFile found = FindIn(pack, dependent, wanted); found.is_found()) return found;
      if (!mismatched && pack.get() != &dependent) mismatched = pack;
    }
    return {};
  };

  // First search the folders that the user named. Accept the file under any name, packed or not. These folders take
  // priority because the user may be replacing a damaged base. The search would not notice that damage, which shows
  // only when the data is read.
  ReferredFile found = find_by_name(search_.bases);
  if (!found.is_found()) found = FindInAnyPack(search_.bases, dependent, wanted, Candidates::kWithoutBases);
  if (!found.is_found()) found.plain = FindPlainFile(wanted, search_.bases, SearchScope::kGivenLocalFolders).found;

  const std::vector<FolderPtr> folders = FoldersToSearch(dependent);
  if (!found.is_found()) found = find_by_name(std::span(folders).subspan(search_.bases.size()));
  if (!found.is_found()) found = FindInAnyPack(folders, dependent, wanted, Candidates::kAll);
  if (!found.is_found()) found.plain = FindPlainFile(wanted, folders, SearchScope::kEverywhere).found;
  if (!found.is_found()) found = FindInOtherSteps(dependent, wanted);
  if (found.is_found()) return found;
  if (failure) std::rethrow_exception(failure);
  throw MissingPackedBase(dependent.shards().name(), wanted, folders.front()->Describe(wanted.pack_name),
                          mismatched.get());
}

ReferredFile PackWithBases::FindIn(const std::shared_ptr<Contents>& pack, const Contents& dependent,
                                   const Manifest::BaseFile& wanted) {
  // Do not let `dependent` be its own base. If one of its files is identical to `wanted`, Find would match that file,
  // although the file is stored only as a reference to `wanted`.
  if (!pack || pack->shards().header().sha256 == dependent.shards().header().sha256) return {};
  const std::optional<uint32_t> file = pack->manifest().Find(wanted);
  if (!file) return {};
  if (std::ranges::count(members_, pack) == 0) members_.push_back(pack);
  return {pack.get(), *file};
}

ReferredFile PackWithBases::FindInAnyPack(std::span<const FolderPtr> folders, const Contents& dependent,
                                          const Manifest::BaseFile& wanted, Candidates candidates) {
  for (const FolderPtr& folder : folders) {
    std::vector<std::shared_ptr<Contents>> packs = OpenAllIn(folder);
    std::ranges::stable_sort(packs, {}, [&](const auto& pack) {
      return std::pair(HasAsOwnBase(*pack, wanted), pack->manifest().base_files.size());
    });
    for (const std::shared_ptr<Contents>& pack : packs) {
      if (candidates == Candidates::kWithoutBases && !pack->manifest().base_files.empty()) continue;
      if (ReferredFile found = FindIn(pack, dependent, wanted); found.is_found()) return found;
    }
  }
  return {};
}

ReferredFile PackWithBases::FindInOtherSteps(const Contents& dependent, const Manifest::BaseFile& wanted) {
  std::exception_ptr ignored;
  for (const FolderPtr& folder : search_.list_other_steps ? search_.list_other_steps() : std::vector<FolderPtr>()) {
    const std::shared_ptr<Contents> pack = TryToOpen(folder, wanted.pack_name, ignored);
    if (!pack || HasAsOwnBase(*pack, wanted)) continue;
    if (ReferredFile found = FindIn(pack, dependent, wanted); found.is_found()) return found;
  }
  return {};
}

SourcePtr PackWithBases::OpenAsPlainFile(std::span<const FolderPtr> folders, const Manifest::BaseFile& wanted,
                                         Candidates candidates, std::exception_ptr& failure) {
  constexpr size_t kDeepestNesting = 4;
  std::vector<Digest> enclosing_packs = enclosing_packs_;
  enclosing_packs.push_back(root().manifest().header().sha256);
  if (enclosing_packs.size() > kDeepestNesting) return nullptr;
  for (const FolderPtr& folder : folders) {
    for (const std::shared_ptr<Contents>& pack : OpenAllIn(folder)) {
      const Manifest& manifest = pack->manifest();
      if (candidates == Candidates::kWithoutBases && !manifest.base_files.empty()) continue;
      const std::optional<uint32_t> file = manifest.Find(wanted);
      if (!file || HasAsOwnBase(*pack, wanted) || std::ranges::count(enclosing_packs, manifest.header().sha256) > 0)
        continue;
      std::shared_ptr<const PackWithBases>& holder = holders_of_plain_bases_[pack.get()];
      try {
        if (!holder) {
          const Search search{.bases = search_.bases, .salvage = search_.salvage, .find_plain = search_.find_plain};
          holder = std::make_shared<const PackWithBases>(folder, pack->file_name(), search, *runtime_, enclosing_packs);
          std::ranges::copy(holder->base_files(), std::back_inserter(base_files_));
        }
        return OpenPackedFile(holder, holder->root(), *file, *runtime_);
      } catch (const Error& error) {
        error.RethrowUnless(kProblemWithFile);
        // Give up here. Each attempt may open more packs, so trying the other candidates could take exponential time.
        failure = std::current_exception();
        return nullptr;
      }
    }
  }
  return nullptr;
}

std::shared_ptr<Contents> PackWithBases::TryToOpen(const FolderPtr& folder, const std::string& name,
                                                   std::exception_ptr& failure) try {
  const std::string shown = folder->Describe(name);
  if (const auto seen = opened_.find(shown); seen != opened_.end()) return seen->second;
  const std::optional<FolderEntry> entry = folder->Find(name);
  if (entry ? entry->is_folder : !folder->Find(name + SuffixOf(1))) return nullptr;
  auto pack = std::make_shared<Contents>(folder, name, *folder, search_.salvage, *runtime_);
  opened_[shown] = pack;
  return pack;
} catch (const Error& error) {
  error.RethrowUnless(kProblemWithFile);
  if (!failure) failure = std::current_exception();
  return nullptr;
}

// Opens every *.tmpack in `folder`, so that a needed pack can be found even if it has been renamed.
std::vector<std::shared_ptr<Contents>> PackWithBases::OpenAllIn(const FolderPtr& folder) {
  std::vector<std::shared_ptr<Contents>> packs;
  std::exception_ptr ignored;
  for (const FolderEntry& file : folder->CanList() ? folder->Files() : std::vector<FolderEntry>()) {
    if (!file.name.ends_with(".tmpack")) continue;
    if (std::shared_ptr<Contents> pack = TryToOpen(folder, file.name, ignored)) packs.push_back(std::move(pack));
  }
  return packs;
}

}  // namespace tensormount::pack
