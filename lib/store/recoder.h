#pragma once

// Recompresses stored files against different delta bases.

#include "pack/write/catalogue.h"
#include "store/inventory.h"

namespace tensormount::store {

// Recompresses stored files. It chooses their delta bases among the files that were passed to OfferAsBase. If file A
// depends on file B, do not call Recode on B after offering A. The caller must hold the store's lock.
class Recoder {
 public:
  Recoder(const Store& store, const Runtime& runtime, Job& job);

  void OfferAsBase(const Digest& sha256);
  // Marks the lower-precision copies of the file `sha256`, such as its quantisations, so that they are later
  // recompressed with that file as their delta base. Considers only the files that were passed to OfferAsBase.
  void MarkLowerPrecisionForms(const Digest& sha256);
  // Estimates the disk space that the pack of `item` would take after Recode.
  uint64_t Estimate(const Item& item);
  // Packs `item` again and replaces its old pack. Returns the pack's growth in bytes. If `keeps_chain_depth` is set, no
  // chunk's delta chain gets longer. Set it if other packs depend on this pack, so that their chains stay within the
  // format's limit on depth.
  int64_t Recode(const Item& item, bool keeps_chain_depth);

 private:
  struct ChosenBases {
    std::vector<Digest> hashes;
    std::vector<pack::SketchedFile> files;
  };
  ChosenBases ChooseBases(const pack::SketchedFile& file);

  const Store& store_;
  const RuntimePtr runtime_;
  Job& job_;
  std::map<Digest, pack::Summary> summaries_;
  pack::Catalogue catalogue_;
  std::vector<Digest> offered_;
};

}  // namespace tensormount::store
