#pragma once

// Thread-safe lazy initialisation.

#include <exception>
#include <optional>

#include "base/error.h"
#include "base/mutex.h"

namespace tensormount {

// A value that is computed by the first thread to ask for it. If the computation throws kCorrupt, every later call
// rethrows that error, so that damaged data is not checked again. After any other failure the next caller tries again.
template <typename T>
class Once {
 public:
  const T& Get(const auto& make) const {
    const Lock lock(mutex_);
    if (damage_) std::rethrow_exception(damage_);
    try {
      if (!value_) value_.emplace(make());
    } catch (const Error& failure) {
      failure.RethrowUnless(kCorrupt);
      damage_ = std::current_exception();
      throw;
    }
    return *value_;
  }

 private:
  mutable Mutex mutex_;
  mutable std::optional<T> value_ GUARDED_BY(mutex_);
  mutable std::exception_ptr damage_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
