#pragma once

// Bounds-checked reading of the fields of HDF5's on-disk structures.

#include <optional>

#include "source/source.h"

namespace tensormount::hdf5 {

// What the superblock says about every address and length in the file.
struct Addressing {
  std::string file_name;
  uint64_t base = 0;  // The file offset that HDF5 addresses are relative to.
  uint32_t address_size = 8;
  uint32_t length_size = 8;
};

// Reads the fields of one HDF5 structure from memory, in order. Reading past the structure's end throws kMalformed. The
// Addressing that is passed to the constructor must outlive this object.
class Fields {
 public:
  // `offset` is the position of `bytes` in the file. `what` names the structure in errors, and must be a string
  // literal.
  Fields(Bytes bytes, uint64_t offset, std::string_view what, const Addressing& addressing)
      : bytes_(std::move(bytes)), start_(offset), what_(what), addressing_(&addressing) {}

  uint64_t offset() const { return start_ + at_; }
  uint64_t remaining() const { return bytes_.size() - at_; }

  // Consumes and returns the next `size` bytes. The result is valid while this object exists.
  std::string_view Take(uint64_t size);
  void Skip(uint64_t size) { Take(size); }
  // Consumes the next `size` bytes, and returns a separate reader for them.
  Fields Part(uint64_t size, std::string_view what);
  // Reads a NUL-terminated string, and skips the NUL.
  std::string_view Text();

  // Reads an unsigned little-endian integer of `size` bytes, at most 8.
  uint64_t Number(uint64_t size);
  uint8_t U8() { return Number(1); }
  uint16_t U16() { return Number(2); }
  uint32_t U32() { return Number(4); }
  uint64_t Length() { return Number(addressing_->length_size); }
  // The Optional functions return nullopt if every bit of the field is set, which means "undefined" in HDF5. Addresses
  // are converted to offsets in the file.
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

// The number of bytes needed to store `largest`. HDF5 sizes some fields this way, from their largest possible value.
inline uint64_t BytesToHold(uint64_t largest) { return DivideUp(std::bit_width(largest | 1), 8); }

}  // namespace tensormount::hdf5
