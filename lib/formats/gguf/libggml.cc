#include "formats/gguf/libggml.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <strings.h>

#include "base/environment.h"
#include "formats/gguf/ggml_types.h"

namespace tensormount::ggml {
namespace {

// Mirrors the first fields of libggml's struct ggml_type_traits. That struct has changed between versions, so
// Describe() checks the fields against our own table before a type is decoded.
struct TypeTraits {
  const char* name;
  int64_t block_elements;
  int64_t interleaving;
  size_t block_bytes;
  bool is_quantised;
  void (*to_float)(const void* blocks, float* values, int64_t count);

  bool Describe(const DType& dtype) const {
    return block_elements == dtype.block_elements && block_bytes == dtype.block_bytes && to_float != nullptr &&
           name != nullptr && strcasecmp(name, std::string(dtype.name).c_str()) == 0;
  }
};

struct Library {
  const TypeTraits* (*traits)(int type) = nullptr;
  std::string failure;
};

// Tests the library on one known Q8_0 block. Older versions of libggml decode everything as zeros until they are
// initialised, and so fail this test.
bool DecodesAKnownBlock(const Library& library) {
  constexpr int kQ8Zero = 8;
  alignas(2) constexpr std::array<uint8_t, 34> kThree = {0x00, 0x3C, 3};
  std::array<float, 32> values{};
  if (!library.traits(kQ8Zero)->Describe(*TypeOf(kQ8Zero))) return false;
  library.traits(kQ8Zero)->to_float(kThree.data(), values.data(), values.size());
  return values[0] == 3;
}

Library Load() {
  const std::string file = FromEnvironment({"TENSORMOUNT_LIBGGML"}, "libggml-base.so.0");
  void* handle = dlopen(file.c_str(), RTLD_NOW);
  if (handle == nullptr) return {.failure = file + " cannot be loaded"};
  Library library{reinterpret_cast<decltype(Library::traits)>(dlsym(handle, "ggml_get_type_traits"))};
  if (library.traits != nullptr && DecodesAKnownBlock(library)) return library;
  return {.failure = file + " has an incompatible version"};
}

const Library& LoadedLibrary() {
  static const Library kLibrary = Load();
  return kLibrary;
}

}  // namespace

std::string WhyLibraryLacks(const DType& dtype) {
  const Library& library = LoadedLibrary();
  if (library.traits == nullptr) {
    return fmt::format(
        "{} needs ggml, and {} (install Debian's libggml0, or set TENSORMOUNT_LIBGGML to that file of llama.cpp)",
        dtype.name, library.failure);
  }
  const bool is_same = library.traits(static_cast<int>(IdOf(dtype).value()))->Describe(dtype);
  return is_same ? "" : fmt::format("this libggml-base has another type in the place of {}", dtype.name);
}

void WidenByLibrary(uint32_t id, const uint8_t* in, size_t count, float* out) {
  const Library& library = LoadedLibrary();
  if (library.traits == nullptr) throw std::logic_error(library.failure);
  const TypeTraits& traits = *library.traits(static_cast<int>(id));
  traits.to_float(in, out, static_cast<int64_t>(count) * traits.block_elements);
}

}  // namespace tensormount::ggml
