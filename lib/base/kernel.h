#pragma once

// Linux definitions that old system headers lack. The Python wheel is built on a system with such headers.

#include <sys/stat.h>

#include <cstdint>
#include <cstring>

namespace tensormount::kernel {

inline constexpr uint32_t kCephMagic = 0x00C36400;
inline constexpr uint32_t kCifsMagic = 0xFF534D42;
inline constexpr uint32_t kSmb2Magic = 0xFE534D42;
inline constexpr uint32_t kFuseMagic = 0x65735546;
inline constexpr int kMadvisePopulateWrite = 23;
inline constexpr int kPidfdOpen = 434;
inline constexpr uint64_t kStatxIsMountRoot = 0x2000;
inline constexpr unsigned kStatxUniqueMountId = 0x4000;

struct SchedulingAttributes {
  uint32_t size = sizeof(SchedulingAttributes);
  uint32_t policy;
  uint64_t flags;
  int32_t nice;
  uint32_t priority;
  uint64_t slice_nanoseconds;  // Kernels before Linux 6.12 ignore this.
  uint64_t deadline;
  uint64_t period;
};

inline uint64_t MountIdOf(const struct statx& status) {
  uint64_t id = 0;
  std::memcpy(&id, reinterpret_cast<const char*>(&status) + 0x90, sizeof id);
  return id;
}

}  // namespace tensormount::kernel
