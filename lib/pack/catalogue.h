#pragma once

#include <deque>
#include <map>

#include "pack/sketched_file.h"

namespace tensormount::pack {

// Picks the few files worth opening as bases, out of any number. It keeps a handful of sketches of each.
class Catalogue {
 public:
  // `number` is the caller's own for it.
  void Add(uint32_t number, const SketchedFile& file);
  // The most useful comes first. `file` must know its types.
  std::vector<uint32_t> ChooseBases(const SketchedFile& file);
  // One that is probably the same file.
  std::optional<uint32_t> FindTwin(const SketchedFile& file) const;

 private:
  using Kind = std::pair<uint64_t, uint64_t>;  // With its size.

  std::vector<Likeness> Find(const SketchedFile::Unit& unit);

  std::deque<Sketch> sketches_;
  // A pack's sketches do not say how wide their elements are, so they wait here for the first tensor of their kind.
  std::map<Kind, std::vector<Relative>> waiting_;
  Relatives relatives_;
  std::unordered_map<uint32_t, uint64_t> strides_;  // How many of a file's bytes each of its sketches stands for.
  std::unordered_map<uint64_t, uint32_t> by_fingerprint_;
};

}  // namespace tensormount::pack
