#include "cache/key.h"

#include <random>

namespace tensormount {

Key UniqueKey() {
  std::random_device random;
  return MakeKey("unique", random(), random(), random(), random());
}

}  // namespace tensormount
