#pragma once

#include <exception>
#include <mutex>
#include <optional>

#include "base/error.h"

namespace tensormount {

// A value made by the first thread that asks. A failed check is final too, so damage is found once; after any other
// failure the next caller tries again.
template <typename T>
class Once {
 public:
  const T& Get(const auto& make) const {
    const std::lock_guard lock(mutex_);
    if (damage_) std::rethrow_exception(damage_);
    try {
      if (!value_) value_.emplace(make());
    } catch (const CheckError&) {
      damage_ = std::current_exception();
      throw;
    }
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
  mutable std::exception_ptr damage_;
};

}  // namespace tensormount
