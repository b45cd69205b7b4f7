#include "source/source.h"

#include "source/block_source.h"

namespace tensormount {
namespace {

void CopyPieces(const Pieces& pieces, uint8_t* next) {
  for (const Bytes& piece : pieces) next = std::copy_n(piece.data(), piece.size(), next);
}

}  // namespace

std::string_view NameOf(Integrity integrity) {
  constexpr std::array kNames = {"none", "fletcher32", "crc32", "xxh3", "sha256"};
  return kNames.at(static_cast<size_t>(integrity));
}

Bytes Join(const Pieces& pieces) {
  if (pieces.size() == 1) return pieces.front();
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  Buffer joined(size);
  CopyPieces(pieces, joined.data());
  return std::move(joined).Share();
}

void Source::RequireReadable(Extent extent, const ReadOptions& options) const {
  if (!extent.FitsIn(size_)) throw FormatError(name(), size_, "the file ends too early", kFetchAgain);
  if (options.stop.stop_requested()) throw Cancelled();
}

void Source::Read(Extent extent, Pieces& out, const ReadOptions& options) const {
  RequireReadable(extent, options);
  if (extent.size == 0) return;
  const size_t before = out.size();
  try {
    ReadPieces(extent, out, options);
  } catch (const Error& damage) {
    damage.RethrowUnless(kDamage);
    if (!options.on_damage) throw;
    options.on_damage(damage, extent.size);
    out.resize(before);
    out.emplace_back(std::string(extent.size, '\0'));
  }
}

Bytes Source::Read(Extent extent, const ReadOptions& options) const {
  Pieces pieces;
  Read(extent, pieces, options);
  return Join(pieces);
}

void Source::ReadInto(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const {
  RequireReadable({offset, into.size()}, options);
  if (into.empty()) return;
  if (options.on_damage) {
    Source::Fill(offset, into, options);  // With a damage handler, use Read, which turns damage into zeros.
  } else {
    Fill(offset, into, options);
  }
}

void Source::Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const {
  Pieces pieces;
  Read({offset, into.size()}, pieces, options);
  CopyPieces(pieces, into.data());
}

void Source::Prefetch(Extent extent) const {
  extent = extent.Overlap({0, size_});
  if (extent.size > 0) {
    VisitBlocks(extent, [](const BlockSource& owner, const Block& block) { owner.DecodeSoon(block); });
  }
}

}  // namespace tensormount
