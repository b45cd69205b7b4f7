#pragma once

#include "model/model.h"

// What a .npy file starts with: a magic, a version, and a Python dictionary.
namespace tensormount::npy {

inline constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
  uint64_t size = 0;
};

// `peek` gives that many bytes from the start. `where` names the array's file in an error.
Header ReadHeader(const std::function<Bytes(size_t)>& peek, const std::string& where);

}  // namespace tensormount::npy
