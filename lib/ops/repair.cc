#include "ops/repair.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/wording.h"
#include "open/open.h"
#include "ops/pack_output.h"
#include "pack/write/rewrite.h"
#include "remote/url.h"

namespace tensormount {
namespace {

pack::Pack OpenToRepair(const std::string& path, const OpenOptions& options, Runtime& runtime) {
  if (remote::IsUrl(path) || !options.shards.empty() || !options.model.empty()) {
    throw Error(kUsage, remote::Redacted(path), "only a whole pack in one folder on this machine can be repaired",
                "copy its shards together, and name the first");
  }
  std::optional<pack::Pack> pack = LocateWhole(path, options, runtime).pack;
  if (!pack)
    throw Error(kUsage, path, "this is not a pack",
                {"name a .tmpack file; a shrunk folder is repaired by ", Term::kStoreCheckCommand});
  pack->files = pack->AllFiles(runtime);  // Repair the whole pack, even if `path` names something inside it.
  return *std::move(pack);
}

// Throws if one of this pack's shard names is taken by a shard of another pack. The repair would overwrite that shard,
// which may be the only copy.
void RequireNoForeignShard(const pack::Pack& pack) {
  for (const pack::Manifest::Shard& shard : pack.manifest().shards) {
    const std::string name = pack.file_name() + shard.suffix;
    if (!pack.folder()->Find(name)) continue;
    const SourcePtr file = pack.folder()->Open(name);
    const std::optional<pack::Header> front = pack::ReadHeader(*file, pack::End::kFront);
    if (front && front == pack::ReadHeader(*file, pack::End::kBack) && front->sha256 != shard.header.sha256) {
      throw Error(kRefused, file->name(), "this is a shard of another pack", "move it away first");
    }
  }
}

// The repaired shards replace the old ones, so they get the same owner, ACL and mode.
void KeepOwnerAndMode(const pack::Pack& old, const StagedOutput& output) {
  for (const std::string& name : NamesIn(output.folder(), output.name())) {
    const std::string own = old.name() + name.substr(StagingFolder::kNew.size());
    const bool was_there = std::ranges::count(old.shards, own, &ModelFile::name) > 0;
    const Path original = was_there ? own : old.shards.front().name;
    const struct stat before = File(original, O_RDONLY).Status();
    const Path shard = output.folder() / name;
    const bool is_same_group = chown(shard.c_str(), before.st_uid, before.st_gid) == 0;
    WriteAcl(shard, is_same_group ? ReadAcl(original) : "");
    const mode_t mode = is_same_group ? before.st_mode : LimitedByAcl(before, original).st_mode & ~S_IRWXG;
    if (chmod(shard.c_str(), mode & ACCESSPERMS) != 0) {
      throw SystemError(output.name(), "set its permissions");
    }
  }
}

// Resolves symlinks, so that the repair replaces the damaged file and not a link to it.
Path RealPath(const pack::Pack& pack) {
  if (pack.manifest().shards.size() == 1) return std::filesystem::canonical(pack.name());
  for (const ModelFile& shard : pack.shards) {
    if (!std::filesystem::is_symlink(shard.name)) continue;
    throw Error(kRefused, shard.name, "this shard is a symlink, and repairing would replace the link, not its target",
                "name the pack where its shards really are");
  }
  return pack.name();
}

void Rewrite(const pack::Pack& pack, Runtime& runtime, Job& job) {
  const Path path = RealPath(pack);
  RequireNoForeignShard(pack);
  const StagedOutput output({path, true, {.mode = S_IRUSR}, ShardIdsOf(pack)}, runtime, EarlierShards({path}, runtime));
  const pack::InterimSuffixes interim_suffixes = pack::RewriteRepaired(pack, output, job);
  ReadBack(output, {.packs = {pack}}, runtime, job);
  KeepOwnerAndMode(pack, output);
  output.Commit(interim_suffixes);
}

// Whether an earlier command was interrupted while replacing this pack, and left temporary files behind.
bool IsUnfinished(const pack::Pack& pack) {
  const auto has_interim_name = [&](const pack::Manifest::Shard& shard) {
    return LinkStatus(pack.name() + shard.suffix + pack::InterimSuffix(shard.header)).has_value();
  };
  return LinkStatus(StagedOutput::StagingFor(std::filesystem::weakly_canonical(pack.name()))) ||
         std::ranges::any_of(pack.manifest().shards, has_interim_name);
}

}  // namespace

RepairReport RepairPack(const std::string& source, const OpenOptions& options, Runtime& runtime, Job& job) {
  const pack::Pack pack = OpenToRepair(source, options, runtime);
  const std::vector<Damage> found = Verify({}, ProvenanceOf(pack), runtime, job);
  if (!std::ranges::all_of(found, &Damage::is_repairable)) return {.remaining = found};

  RepairReport report;
  const std::vector<std::string> own = pack.OwnHealed();
  const std::vector<std::string> all = pack.Healed();
  for (const Damage& damage : found) {
    const bool is_in_base = std::ranges::count(all, damage.message) > std::ranges::count(own, damage.message);
    std::vector<Damage>& list = is_in_base ? report.remaining : report.mended;
    list.push_back(damage);
  }
  if (!report.mended.empty() || (pack.header().version > 1 && IsUnfinished(pack))) Rewrite(pack, runtime, job);
  return report;
}

}  // namespace tensormount
