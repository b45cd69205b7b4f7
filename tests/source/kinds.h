#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "support/loopback_server.h"
#include "support/support.h"

namespace tensormount::test {

// What a source under test is made from.
struct Materials {
  std::string_view bytes;  // What it must read as. Its size is a multiple of 4096.
  // Puts bytes on a disk that the test can make fail or rot.
  std::function<SourcePtr(std::string)> store;
  Runtime& runtime;
  Path folder;
  std::list<LoopbackServer>& servers;
};

struct SourceKind {
  std::string name;  // Its class, and after an underscore what sets this use of it apart.
  std::function<SourcePtr(const Materials&)> make;
};

// Every class of Source. tests/test_layers.py checks that none is missing.
const std::vector<SourceKind>& SourceKinds();

}  // namespace tensormount::test
