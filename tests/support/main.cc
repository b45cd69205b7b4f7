#include <gtest/gtest.h>

#include "disk_cache/writer_main.h"

int main(int argc, char** argv) {
  if (const std::optional<int> status = tensormount::RunCacheWriter({argv, argv + argc})) return *status;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
