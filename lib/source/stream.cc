#include "source/stream.h"

#include "base/threads.h"

namespace tensormount {
namespace {

Extent StepOf(const Source& source, uint64_t step, uint64_t number) {
  return Extent{number * step, step}.Overlap({0, source.size()});
}

}  // namespace

void Stream(const Source& source, const ReadOptions& options, const Sink& sink) {
  Pieces pieces;
  for (uint64_t number = 0; number < DivideUp(source.size(), kMiB); ++number) {
    pieces.clear();
    source.Read(StepOf(source, kMiB, number), pieces, options);
    for (const Bytes& piece : pieces) sink(piece.span());
  }
}

Digest Sha256Of(const Source& source, const ReadOptions& options) {
  Sha256 hash;
  Stream(source, options, [&](ByteSpan bytes) { hash.Add(bytes); });
  return hash.Finish();
}

uint32_t Crc32Of(const Source& source, const ReadOptions& options, uint32_t crc) {
  Stream(source, options, [&](ByteSpan bytes) { crc = Crc32(bytes, crc); });
  return crc;
}

void Job::Map(const Source& source, uint64_t step, const std::function<OrderedStep(Extent, Bytes)>& work) {
  ParallelInOrder(DivideUp(source.size(), step), threads, [&](size_t number) {
    const Extent extent = StepOf(source, step, number);
    OrderedStep rest = work(extent, source.Read(extent, read));
    done_bytes += extent.size;
    return rest;
  });
}

Digest Job::Sha256Of(const Source& source) {
  Sha256 hash;
  Stream(source, [&](ByteSpan bytes) { hash.Add(bytes); });
  return hash.Finish();
}

void Job::Stream(const Source& source, const Sink& sink) {
  // Each thread reads this much at a time. It is at least one cache block, so that threads do not wait for the same
  // block.
  constexpr uint64_t kStep = 4 * kMiB;
  ParallelInOrder(DivideUp(source.size(), kStep), threads, [&](size_t number) -> OrderedStep {
    Pieces pieces;
    source.Read(StepOf(source, kStep, number), pieces, read);
    return [this, &sink, pieces = std::move(pieces)] {
      for (const Bytes& piece : pieces) {
        sink(piece.span());
        done_bytes += piece.size();
      }
    };
  });
}

}  // namespace tensormount
