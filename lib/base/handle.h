#pragma once

// Ownership of objects from C libraries.

#include <memory>
#include <new>

namespace tensormount {

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};

// Owns a C library's object: `Handle<ZSTD_DCtx, ZSTD_freeDCtx>`.
template <typename T, auto kRelease>
using Handle = std::unique_ptr<T, Releaser<kRelease>>;

// Returns `handle`, or throws bad_alloc if it is null. Wrap it around C calls that fail only when memory runs out.
template <typename T>
T* Allocated(T* handle) {
  if (handle == nullptr) throw std::bad_alloc();
  return handle;
}

}  // namespace tensormount
