#include "support/support.h"

#include <fcntl.h>
#include <zlib.h>
#include <zstd.h>

#include <random>

#include "base/handle.h"
#include "disk_cache/lmdb_cache.h"
#include "source/local.h"

namespace tensormount::test {

WithFolder::WithFolder() {
  std::string path = testing::TempDir() + "tensormount-XXXXXX";
  folder_ = Allocated(mkdtemp(path.data()));
}

WithFolder::~WithFolder() { std::filesystem::remove_all(folder_); }

Path WithFolder::Write(const std::string& name, std::string_view bytes) const {
  File(folder_ / name, O_WRONLY | O_CREAT | O_TRUNC).Write(AsBytes(bytes));
  return folder_ / name;
}

SourcePtr WithFolder::Open(const std::string& name, Runtime& runtime) const {
  return LocalFolder(folder_, runtime)->Open(name);
}

RuntimeOptions WithFolder::Cached(uint64_t disk_bytes) const {
  return {.cache = {.open_disk = LmdbCache::Opener(folder_ / "cache", disk_bytes),
                    .filling = CacheOptions::Filling::kEverything}};
}

std::string Noise(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string bytes(RoundUp(size, 8), '\0');
  for (size_t at = 0; at < size; at += 8) StoreAt<uint64_t>(&bytes[at], random() & 0x0F0F0F0F0F0F0F0F);
  bytes.resize(size);
  return bytes;
}

std::string ReadAll(const Source& source) { return std::string(source.Head(source.size()).text()); }

std::string Deflated(std::string_view bytes, int window_bits) {
  z_stream stream{};
  EXPECT_EQ(deflateInit2(&stream, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = const_cast<uint8_t*>(AsBytes(bytes).data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<uint8_t*>(out.data());
  stream.avail_out = out.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string ZstdFrames(std::string_view bytes, size_t frame_size) {
  const Handle<ZSTD_CCtx, ZSTD_freeCCtx> context(ZSTD_createCCtx());
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += frame_size) {
    const std::string_view part = bytes.substr(at, frame_size);
    std::string frame(ZSTD_compressBound(part.size()), '\0');
    out.append(frame, 0, ZSTD_compress2(context.get(), frame.data(), frame.size(), part.data(), part.size()));
  }
  return out;
}

std::string ZstdWithoutChecksum(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
  return frame;
}

std::string ReadInPlace(const Source& source, Extent extent) {
  std::string bytes(extent.size, '?');
  source.ReadInto(extent.offset, {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()});
  return bytes;
}

void ExpectReadsLike(const Source& source, std::string_view expected, int reads) {
  ASSERT_EQ(source.size(), expected.size());
  std::mt19937_64 random(expected.size());
  for (int read = 0; read < reads; ++read) {
    const uint64_t offset = random() % (expected.size() + 1);
    const uint64_t size = std::min(expected.size() - offset, random() % (uint64_t{2} << random() % 21));
    ASSERT_TRUE(source.Read({offset, size}).text() == expected.substr(offset, size)) << size << " bytes at " << offset;
  }
  ASSERT_TRUE(ReadAll(source) == expected);
}

}  // namespace tensormount::test
