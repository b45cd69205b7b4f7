#pragma once

// Re-encodes stored files against different bases.

#include "pack/write/catalogue.h"
#include "store/inventory.h"

namespace tensormount::store {

// Packs stored files again, choosing their bases among the files passed to OfferAsBase. An offered file must not depend
// on any file that is recoded after the offer. The caller must hold the store's lock.
class Recoder {
 public:
  Recoder(const Store& store, const Runtime& runtime, Job& job);

  void OfferAsBase(const Digest& sha256);
  // Marks for recoding each offered file that is a lower-precision form of this one, and could be predicted from it.
  void MarkLowerPrecisionForms(const Digest& sha256);
  // Estimates the disk space that the item's new pack would take.
  uint64_t Estimate(const Item& item);
  // Replaces the item's pack, and returns how many bytes it grew by. Pass `keeps_chain_depth` if other packs depend on
  // it: then no chunk's delta chain gets deeper.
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
