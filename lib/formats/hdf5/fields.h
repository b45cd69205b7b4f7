#pragma once

// Bounds-checked reading of the fields of HDF5's on-disk structures.

#include <optional>

#include "source/source.h"

namespace tensormount::hdf5 {

// What the superblock says about every address and length in the file.
struct Addressing {
  std::string file_name;
  uint64_t base = 0;  // Addresses count from here.
  uint32_t address_size = 8;
  uint32_t length_size = 8;
};

// Reads one structure from memory, front to back, and throws kMalformed on overrun. `addressing` must outlive it.
class Fields {
 public:
  // `offset` is where the bytes are in the file. `what` is a literal that names them in an error.
  Fields(Bytes bytes, uint64_t offset, std::string_view what, const Addressing& addressing)
      : bytes_(std::move(bytes)), start_(offset), what_(what), addressing_(&addressing) {}

  uint64_t offset() const { return start_ + at_; }
  uint64_t remaining() const { return bytes_.size() - at_; }

  // The result is valid while this object exists.
  std::string_view Take(uint64_t size);
  void Skip(uint64_t size) { Take(size); }
  // The next `size` bytes as a structure of their own.
  Fields Part(uint64_t size, std::string_view what);
  // Reads a NUL-terminated string, and skips the NUL.
  std::string_view Text();

  // Unsigned and little-endian, of up to 8 bytes.
  uint64_t Number(uint64_t size);
  uint8_t U8() { return Number(1); }
  uint16_t U16() { return Number(2); }
  uint32_t U32() { return Number(4); }
  uint64_t Length() { return Number(addressing_->length_size); }
  // The optional forms return nullopt for all ones, HDF5's "undefined". Addresses are returned as offsets in the file.
  std::optional<uint64_t> OptionalLength() { return UnlessAllOnes(addressing_->length_size); }
  std::optional<uint64_t> OptionalAddress();
  uint64_t Address();

  void Require(bool holds) const {
    if (!holds) Fail();
  }
  [[noreturn]] void Fail() const;

 private:
  std::optional<uint64_t> UnlessAllOnes(uint64_t size);

  Bytes bytes_;
  uint64_t start_;
  uint64_t at_ = 0;
  std::string_view what_;
  const Addressing* addressing_;
};

// The size of a field that HDF5 makes just wide enough for `largest`.
inline uint64_t BytesToHold(uint64_t largest) { return DivideUp(std::bit_width(largest | 1), 8); }

}  // namespace tensormount::hdf5
