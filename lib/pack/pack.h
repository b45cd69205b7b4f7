#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "pack/family.h"

namespace tensormount::pack {

// An open .tmpack.
struct Pack {
  FolderPtr files;  // What was packed. Each chunk is checked before it is decoded.
  std::vector<ModelFile> shards;
  std::vector<Check> checks;  // Of what reading the files does not touch.
  std::shared_ptr<const Family> family;

  // The packs that it cannot be read without.
  std::vector<std::string> BaseNames() const;
  // The damage, to it or to those, that reads have got round so far.
  std::vector<std::string> Healed() const;
};

// `name` is the first shard's in `folder`.
Pack OpenPack(const FolderPtr& folder, const std::string& name, Search search, Runtime& runtime);

// The files of one member of a family.
FolderPtr FilesOf(const std::shared_ptr<const Family>& family, const Contents& pack, Runtime& runtime);

}  // namespace tensormount::pack
