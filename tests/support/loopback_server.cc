#include "support/loopback_server.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace tensormount::test {

LoopbackServer::LoopbackServer(std::string bytes)
    : bytes_(std::move(bytes)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  EXPECT_EQ(listen(listener_, SOMAXCONN), 0);
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      Answer(connection);
      close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::string LoopbackServer::url() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size);
  return fmt::format("http://127.0.0.1:{}/stored", ntohs(address.sin_port));
}

void LoopbackServer::Answer(int connection) const {
  std::string request;
  for (std::array<char, 1024> part{}; !request.ends_with("\r\n\r\n");) {
    const ssize_t size = recv(connection, part.data(), part.size(), 0);
    if (size <= 0) return;
    request.append(part.data(), size);
  }
  const size_t range = request.find("bytes=") + 6;
  const size_t first = std::stoul(request.substr(range));
  const size_t last = std::stoul(request.substr(request.find('-', range) + 1));
  const std::string answer = fmt::format(
      "HTTP/1.1 206 Partial Content\r\nConnection: close\r\nETag: \"{}\"\r\nContent-Range: bytes {}-{}/{}\r\n"
      "Content-Length: {}\r\n\r\n{}",
      std::hash<std::string_view>()(std::string_view(bytes_).substr(0, 100)), first, last, bytes_.size(),
      last + 1 - first, bytes_.substr(first, last + 1 - first));
  send(connection, answer.data(), answer.size(), MSG_NOSIGNAL);
}

}  // namespace tensormount::test
