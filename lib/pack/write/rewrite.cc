#include "pack/write/rewrite.h"

#include "base/threads.h"
#include "pack/read/pack_with_bases.h"
#include "pack/write/chunk_coder.h"
#include "source/compose.h"

namespace tensormount::pack {
namespace {

// For each chunk, returns a source and a range that may supply its decoded bytes if the chunk is damaged. This helps
// for model headers, because a pack stores each header twice. A chunk of the first copy maps to the packed file, which
// reads the spare copy when it meets damage. A chunk of the spare copy maps to the first copy.
std::vector<std::pair<SourcePtr, Extent>> FallbackSourcesOf(const Pack& pack) {
  const Manifest& manifest = pack.with_bases->root().manifest();
  std::vector<std::pair<SourcePtr, Extent>> sources(manifest.chunks.size());
  const auto note = [&](const ChunkList& list, const SourcePtr& content) {
    for (const Block& block : list.Overlapping({0, list.size()}))
      sources[list.numbers()[block.number]] = {content, block.extent};
  };
  for (const Manifest::File& file : manifest.files) {
    const SourcePtr content = pack.files->Open(file.path);
    std::vector<SourcePtr> header;
    for (const Extent range : file.header_ranges) header.push_back(Slice(content, range));
    note(file.chunks, content);
    note(file.header_chunks, Concat(std::move(header)));
  }
  return sources;
}

uint32_t FirstSpare(const Manifest& manifest) {
  uint32_t first = manifest.chunks.size();
  for (const Manifest::File& file : manifest.files) {
    for (const uint32_t number : file.header_chunks.numbers()) first = std::min(first, number);
  }
  return first;
}

}  // namespace

InterimSuffixes RewriteRepaired(const Pack& pack, const StagedOutput& output, Job& job) {
  const Shards& shards = pack.with_bases->root().shards();
  const auto fallback_sources = FallbackSourcesOf(pack);
  const auto recover = [&](uint32_t number) -> CodedChunk {
    const Chunk& chunk = shards.manifest().chunks[number];
    if (chunk.coding == Coding::Copy) return {chunk};
    // Try the read twice, so that a transient failure does not cause the chunk to be re-encoded.
    if (const std::optional<Bytes> stored = UnlessDamaged([&] { return shards.Read(number, job.read); }))
      return {chunk, *stored};
    try {
      return {chunk, shards.Read(number, job.read)};
    } catch (const Error& failure) {
      failure.RethrowUnless(kDamage);
      const auto& [source, extent] = fallback_sources[number];
      if (!source) throw;
      const Bytes bytes = source->Read(extent, job.read);
      if (LeafHash(bytes.span()) != chunk.plain_hash) throw;
      return CodedAlone(bytes, chunk.plain_hash);
    }
  };

  Manifest manifest = shards.manifest();
  Assembler assembler(manifest, shards.header().manifest_size, output);
  const auto copy = [&](uint32_t first, uint32_t end) {
    ParallelInOrder(end - first, job.threads, [&](size_t index) -> OrderedStep {
      return [&, number = first + index, coded = recover(first + index)] {
        manifest.chunks[number] = coded.chunk;
        assembler.Add(manifest.chunks[number], coded.stored.span());
        job.done_bytes += coded.stored.size();
      };
    });
  };
  job.total_bytes += manifest.data_size - kGapSize;
  const uint32_t first_spare = FirstSpare(manifest);
  copy(0, first_spare);
  assembler.AddGap();
  copy(first_spare, manifest.chunks.size());
  return assembler.Finish();
}

}  // namespace tensormount::pack
