#pragma once

#include "pack/write/catalogue.h"
#include "store/inventory.h"

namespace tensormount::store {

// Packs files of the store again, against the bases that it has been offered. None of those may rest on a file that is
// recoded after the offer. It needs the store's lock.
class Recoder {
 public:
  Recoder(const Store& store, const Runtime& runtime, Job& job);

  void OfferAsBase(const Digest& sha256);
  // Marks for recoding those of the offered files that could be predicted from this one.
  void MarkCoarserForms(const Digest& sha256);
  // Of what its new pack would take.
  uint64_t Estimate(const Item& item);
  // Returns by how much it has grown. If others rest on it, no chunk may come to cost more than it does.
  int64_t Recode(const Item& item, bool keeps_costs);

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
