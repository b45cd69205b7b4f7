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

  // Sends the request, and does not follow redirects. Once the server has sent nothing for a few seconds, `on_silence`
  // is called repeatedly until data arrives.
  Outcome Send(const Request& request, const Service::PreparedRequest& sending,
               const std::function<void()>& on_silence) const;

 private:
  static void Close(void* easy);

  Handle<void, Close> easy_;
  std::string ca_bundle_;
};

}  // namespace tensormount::remote
