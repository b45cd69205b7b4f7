#pragma once

// A mutex and a lock with annotations for clang's thread-safety analysis.

#include <mutex>

// Clang checks these annotations under -Wthread-safety. libstdc++'s std::mutex and locks lack them, so we wrap those.
#ifdef __clang__
#define TENSORMOUNT_LOCKING(annotation) __attribute__((annotation))
#else
#define TENSORMOUNT_LOCKING(annotation)
#endif
#define GUARDED_BY(mutex) TENSORMOUNT_LOCKING(guarded_by(mutex))
#define REQUIRES(mutex) TENSORMOUNT_LOCKING(requires_capability(mutex))

namespace tensormount {

class TENSORMOUNT_LOCKING(capability("mutex")) Mutex {
 public:
  void lock() TENSORMOUNT_LOCKING(acquire_capability()) { mutex_.lock(); }
  void unlock() TENSORMOUNT_LOCKING(release_capability()) { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

// Holds a mutex to the end of its scope. A std::condition_variable_any can wait on the mutex meanwhile.
class TENSORMOUNT_LOCKING(scoped_lockable) Lock {
 public:
  explicit Lock(Mutex& mutex) TENSORMOUNT_LOCKING(acquire_capability(mutex)) : mutex_(mutex) { mutex_.lock(); }
  ~Lock() TENSORMOUNT_LOCKING(release_capability()) { mutex_.unlock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex& mutex_;
};

}  // namespace tensormount
