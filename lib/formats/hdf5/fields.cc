#include "formats/hdf5/fields.h"

#include <bit>
#include <utility>

namespace tensormount::hdf5 {

std::string_view Fields::Take(uint64_t size) {
  Require(size <= remaining());
  return bytes_.text().substr(std::exchange(at_, at_ + size), size);
}

Fields Fields::Part(uint64_t size, std::string_view what) {
  const uint64_t first = at_;
  Skip(size);
  return {bytes_.Part({first, size}), start_ + first, what, *addressing_};
}

std::string_view Fields::Text() {
  const std::string_view text = Take(bytes_.text().substr(at_).find('\0'));
  Skip(1);
  return text;
}

uint64_t Fields::Number(uint64_t size) {
  Require(size > 0 && size <= sizeof(uint64_t));
  uint64_t number = 0;
  std::memcpy(&number, Take(size).data(), size);
  return number;
}

std::optional<uint64_t> Fields::UnlessAllOnes(uint64_t size) {
  const uint64_t number = Number(size);
  if (std::cmp_equal(std::popcount(number), 8 * size)) return std::nullopt;
  return number;
}

std::optional<uint64_t> Fields::OptionalAddress() {
  const std::optional<uint64_t> address = UnlessAllOnes(addressing_->address_size);
  if (!address) return std::nullopt;
  const CheckedSize in_file = Add(addressing_->base, address);
  Require(in_file.has_value());
  return in_file;
}

uint64_t Fields::Address() {
  const std::optional<uint64_t> address = OptionalAddress();
  if (!address) Fail();
  return *address;
}

void Fields::Fail() const {
  throw FormatError(addressing_->file_name, offset(), std::string(what_) + " makes no sense", kFetchAgain);
}

}  // namespace tensormount::hdf5
