#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::test {

// A folder of its own for each test.
class WithFolder : public testing::Test {
 protected:
  WithFolder();
  ~WithFolder() override;

  const Path& folder() const { return folder_; }
  Path Write(const std::string& name, std::string_view bytes) const;
  SourcePtr Open(const std::string& name, Runtime& runtime) const;
  // With LMDB in this folder.
  RuntimeOptions Cached(uint64_t disk_bytes = kGiB) const;

 private:
  Path folder_;
};

// Seeded bytes that compress to about half.
std::string Noise(size_t size, uint64_t seed = 1);
std::string ReadAll(const Source& source);
std::string ReadInPlace(const Source& source, Extent extent);

// By zlib and libzstd, not our own writers. `window_bits` is zlib's: -15 raw, 15 zlib, 31 gzip.
std::string Deflated(std::string_view bytes, int window_bits);
std::string ZstdFrames(std::string_view bytes, size_t frame_size);
std::string ZstdWithoutChecksum(std::string_view bytes);

// Reads at seeded random places, and expects what a plain array has there.
void ExpectReadsLike(const Source& source, std::string_view expected, int reads = 40);

inline auto Fails(const std::string& part) { return testing::ThrowsMessage<Error>(testing::HasSubstr(part)); }
inline auto Fails(ErrorKind kind, const std::string& part = "") {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::kind, kind), testing::Property(&Error::what, testing::HasSubstr(part))));
}

}  // namespace tensormount::test
