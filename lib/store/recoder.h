#pragma once

// Recompresses stored files against different delta bases.

#include "pack/write/catalogue.h"
#include "store/inventory.h"

namespace tensormount::store {

// Packs stored files again, choosing their delta bases among the files that were passed to OfferAsBase. Once a file has
// been offered, no file that it depends on may be passed to Recode. The caller must hold the store's lock.
class Recoder {
 public:
  Recoder(const Store& store, const Runtime& runtime, Job& job);

  void OfferAsBase(const Digest& sha256);
  // Finds the files passed to OfferAsBase that hold the same weights as the file `sha256` in a lower precision. Marks
  // them to be recompressed later, with `sha256` as their delta base.
  void MarkLowerPrecisionForms(const Digest& sha256);
  // Estimates the disk space that the pack of `item` would take after Recode.
  uint64_t Estimate(const Item& item);
  // Packs `item` again, replaces its old pack, and returns how many bytes the pack grew by. Set `keeps_chain_depth` if
  // other packs depend on this pack: then no chunk's delta chain gets longer.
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
