#pragma once

#include <string>
#include <thread>

namespace tensormount::test {

// Answers HTTP range requests for any path with `bytes`, one request to a connection.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::string bytes);
  ~LoopbackServer();

  std::string url() const;

 private:
  void Answer(int connection) const;

  const std::string bytes_;
  const int listener_;
  std::thread thread_;
};

}  // namespace tensormount::test
