#pragma once

// An HTTP client with a connection pool, retries, redirects and rate limiting.

#include <chrono>
#include <condition_variable>

#include "base/mutex.h"
#include "remote/connection.h"
#include "source/runtime.h"

namespace tensormount::remote {

// Sends requests to one service, and follows its redirects. Thread-safe.
class HttpClient {
 public:
  HttpClient(const std::string& base_url, std::shared_ptr<Service> service, const Runtime& runtime);

  // Sends the request. If the server reports a rate limit, this waits for as long as the server asks. If the server is
  // busy or the connection breaks, this retries a few times and then throws.
  Response Get(Request request) const;
  // Throws unless the status is 2xx.
  void RequireSuccess(const Request& request, const Response& response) const;

 private:
  using Clock = std::chrono::steady_clock;

  Connection::Outcome Follow(const Request& request) const;
  Connection::Outcome Send(const Request& request, const Service::PreparedRequest& sending) const;
  [[noreturn]] void Fail(const Request& request, const Connection::Outcome& last, int attempts) const;
  // Delays all requests to the service by `time`.
  void Pause(std::chrono::seconds time, const Request& request) const;
  void AwaitEndOfPause(const std::stop_token& stop) const;
  void ReportNoResponse(const Request& request) const;

  const std::string origin_;
  const std::shared_ptr<Service> service_;
  const RuntimeOptions options_;
  std::string ca_bundle_;
  mutable Mutex mutex_;
  mutable std::condition_variable_any returned_;
  mutable std::vector<Connection> idle_ GUARDED_BY(mutex_);
  mutable unsigned connections_in_use_ GUARDED_BY(mutex_) = 0;
  mutable Clock::time_point end_of_pause_ GUARDED_BY(mutex_);
  mutable Clock::time_point next_note_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::remote
