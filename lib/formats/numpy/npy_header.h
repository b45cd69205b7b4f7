#pragma once

// Parses the header of a .npy file: a magic string, a version, and a Python dictionary.

#include "model/model.h"

namespace tensormount::npy {

inline constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
  uint64_t size = 0;
};

// `peek(n)` returns the first n bytes of the file. `where` names the file in errors.
Header ReadHeader(const std::function<Bytes(size_t)>& peek, const std::string& where);

}  // namespace tensormount::npy
