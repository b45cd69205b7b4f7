#include "model/selection.h"

#include <fmt/core.h>

#include <numeric>

#include "model/box.h"

namespace tensormount {
namespace {

// Splits the reading of one `Selection` into independent tasks ("steps"), which may run on different threads.
class Steps {
 public:
  Steps(const Selection& selection, uint64_t step_bytes) : selection_(&selection), step_bytes_(step_bytes) {
    // Find the widest element size that divides the run length and every stride.
    for (const uint64_t stride : selection.strides) width_ = std::gcd(width_, stride);
    width_ = std::gcd(width_, selection.first_run.size);
    Shape shape = selection.counts;
    Strides strides;
    for (const uint64_t stride : selection.strides) strides.push_back(stride / width_);
    shape.push_back(selection.first_run.size / width_);
    strides.push_back(1);
    whole_ = {selection.first_run.offset, Product(shape).value() * width_};
    std::tie(shape, strides_) = Simplified(shape, strides);
    if (whole_.size == 0 || strides_.empty() || strides_ == Strides{1}) return;
    dense_ = RowMajorStrides(shape);
    // Split the selection into tiles. Each tile is fetched with one read, which includes the unselected bytes between
    // its runs. Limit a tile to 1 MiB, about one stored chunk, to avoid reading chunks with no selected bytes.
    tiles_.emplace(shape, strides_, kMiB / width_);
  }

  uint64_t count() const {
    if (tiles_) return tiles_->count();
    return whole_.size == 0 ? 0 : DivideUp(whole_.end(), step_bytes_) - whole_.offset / step_bytes_;
  }

  void Take(uint64_t number, const ReadOptions& options) const {
    if (tiles_) {
      CopyTile(tiles_->At(number), options);
    } else {
      ReadInPlace(number, options);
    }
  }

 private:
  // Reads piece `number` of a contiguous selection straight into the output. Pieces are cut at multiples of
  // `step_bytes_` from the start of the source, to line up with the chunks in which the source is stored.
  void ReadInPlace(uint64_t number, const ReadOptions& options) const {
    const Extent part = whole_.Overlap({(whole_.offset / step_bytes_ + number) * step_bytes_, step_bytes_});
    const MutableByteSpan into(selection_->into + (part.offset - whole_.offset), part.size);
    FaultIn(into);
    selection_->source->ReadInto(part.offset, into, options);
  }

  void CopyTile(const Box& tile, const ReadOptions& options) const {
    const auto start = [&](const Strides& strides) {
      return width_ * std::inner_product(tile.start.begin(), tile.start.end(), strides.begin(), uint64_t{0});
    };
    const Extent reach{whole_.offset + start(strides_), ElementsSpanned(tile.size, strides_).value() * width_};
    const Bytes bytes = selection_->source->Read(reach, options);
    CopyElements(tile.size, width_, bytes.data(), strides_, selection_->into + start(dense_), dense_);
  }

  const Selection* selection_;
  uint64_t step_bytes_;
  uint64_t width_ = 16;
  Extent whole_;  // The offset of the first selected byte, and the size of the result.
  Strides strides_;
  Strides dense_;
  std::optional<Tiling> tiles_;  // Unset if the selection is contiguous.
};

uint64_t CheckedSizeOf(const Selection& selection) {
  const CheckedSize size = Multiply(Product(selection.counts), selection.first_run.size);
  if (size == 0) return 0;
  // Find the end of the last run. ElementsSpanned treats each run as a single byte, so add the run's other bytes.
  const CheckedSize end = Add(Add(selection.first_run.offset, selection.first_run.size - 1),
                              ElementsSpanned(selection.counts, selection.strides));
  if (size && end && *end <= selection.source->size()) return *size;
  throw Error(kUsage, selection.source->name(), fmt::format("a read reaches past {} bytes", selection.source->size()),
              "check its offset, size and strides");
}

}  // namespace

void ReadSelections(std::span<const Selection> selections, unsigned threads, const ReadOptions& options) {
  uint64_t total = 0;
  for (const Selection& selection : selections) total += CheckedSizeOf(selection);
  // A contiguous selection is normally read in tasks of 4 MiB, the size of the largest cache block, so that two threads
  // do not wait for the same block. If there is little to read, use smaller tasks, so that every thread has work.
  const uint64_t step_bytes = total / threads >= 16 * kMiB ? 4 * kMiB : kMiB;

  std::vector<Steps> plan;
  std::vector<uint64_t> starts = {0};
  for (const Selection& selection : selections) {
    plan.emplace_back(selection, step_bytes);
    starts.push_back(starts.back() + plan.back().count());
  }
  ParallelFor(starts.back(), threads, [&](size_t number) {
    const size_t index = std::ranges::upper_bound(starts, number) - starts.begin() - 1;
    plan[index].Take(number - starts[index], options);
  });
}

}  // namespace tensormount
