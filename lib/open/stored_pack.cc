#include "open/stored_pack.h"

#include "base/wording.h"
#include "source/local.h"

namespace tensormount::store {
namespace {

void RequireOwnFile(const Path& packs, const Digest& sha256, const pack::Manifest& manifest) {
  if (manifest.files.size() == 1 && manifest.files.front().sha256 == sha256) return;
  throw Error(kCorrupt, (packs / PackName(sha256)).native(), "it does not hold the file that its name says",
              "restore it from another copy of the store");
}

}  // namespace

pack::Pack OpenStoredPack(const Path& packs, const Digest& sha256, Runtime& runtime) {
  if (!LinkStatus(packs / PackName(sha256))) {
    throw Error(kAbsent, (packs / PackName(sha256)).native(), "this pack is missing",
                {"copy it from a backup, or name the store that has it with ", Term::kStoreOption});
  }
  pack::Pack pack = pack::OpenPack(LocalFolder(packs, runtime), PackName(sha256), {}, runtime);
  RequireOwnFile(packs, sha256, pack.manifest());
  return pack;
}

pack::Manifest ReadStoredManifest(const Path& packs, const Digest& sha256, Runtime& runtime) {
  pack::Manifest manifest = pack::ReadManifestOf(*LocalFolder(packs, runtime), PackName(sha256), runtime);
  RequireOwnFile(packs, sha256, manifest);
  return manifest;
}

}  // namespace tensormount::store
