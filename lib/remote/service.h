#pragma once

// HTTP requests and responses, and the hooks that adapt them to S3 or the Hub.

#include <ctime>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace tensormount::remote {

struct Request {
  std::string url;
  std::string name;  // The name to use in messages.
  std::optional<Extent> range;
  std::stop_token stop;
  bool is_resolve = false;  // Send HEAD, and do not follow a redirect to another host.
};

struct Response {
  // Returns an empty string if the header is missing. `name` is in lower case.
  std::string Header(std::string_view name) const;
  // Returns a string that identifies this version of the file. That is the ETag if it is strong. Otherwise it is the
  // weak ETag followed by Last-Modified, either of which may be missing.
  std::string validator() const;
  // Whether validator() is reliable enough to use in a disk cache key. A weak ETag without Last-Modified is not enough,
  // because a file's bytes can change without changing its weak ETag.
  bool is_validator_lasting() const;

  long status = 0;
  std::string url;       // The URL after redirects.
  std::string redirect;  // The target of a redirect that was not followed.
  Bytes body;
  bool is_too_long = false;  // The body exceeded its buffer, so the transfer was aborted.
  std::vector<std::pair<std::string, std::string>> headers;
  time_t modified = 0;
};

// The behaviour specific to one kind of server, such as signing requests. The base class is plain HTTP. Thread-safe.
class Service {
 public:
  // The final URL and headers of a request. The headers may hold credentials, so they are sent only to the service's
  // own scheme, host and port.
  struct PreparedRequest {
    std::string url;
    std::vector<std::string> headers;
    // The service increments a counter whenever its credentials or region change. This is the counter's value when the
    // request was prepared, so a lower value marks an outdated request.
    uint64_t generation = 0;
  };
  struct Explanation {
    std::string cause;  // What the server said, if anything.
    std::string remedy;
  };

  virtual ~Service() = default;

  virtual PreparedRequest Prepare(const std::string& url, const std::stop_token& /*stop*/) { return {url}; }
  // Lets the service update its settings from a response. Returns whether to send the request again at once.
  virtual bool UpdateAndShouldRetry(const PreparedRequest& /*sent*/, const Response& /*response*/,
                                    const std::stop_token& /*stop*/) {
    return false;
  }
  virtual bool IsBusy(const Response& response) const {
    return response.status == 408 || response.status == 429 || response.status >= 500;
  }
  virtual Explanation Explain(const Response& response) const {
    return {.remedy = response.status == 404 || response.status == 410 ? "check the URL"
                                                                       : "check the URL and its credentials"};
  }
  // The path of the service's own CA bundle, or empty for the default.
  virtual std::string ca_bundle() const { return ""; }
};

}  // namespace tensormount::remote
