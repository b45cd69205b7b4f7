#pragma once

// Sends one HTTP request with libcurl.

#include <curl/curl.h>

#include <functional>

#include "base/handle.h"
#include "remote/service.h"

namespace tensormount::remote {

// An HTTP connection that sends one request at a time, verifies TLS, and stays open between requests.
class Connection {
 public:
  struct Outcome {
    CURLcode code = CURLE_OK;
    Response response;
    uint64_t retry_after = 0;  // Seconds.
  };

  explicit Connection(std::string ca_bundle);

  // Follows no redirect. `on_silence` is called while the server has sent nothing for a few seconds.
  Outcome Send(const Request& request, const Service::PreparedRequest& sending,
               const std::function<void()>& on_silence) const;

 private:
  static void Close(void* easy);

  Handle<void, Close> easy_;
  std::string ca_bundle_;
};

}  // namespace tensormount::remote
