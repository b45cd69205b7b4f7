#pragma once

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
  std::string name;  // What messages call it.
  std::optional<Extent> range;
  std::stop_token stop;
  bool is_resolve = false;  // A HEAD, which does not follow a redirect to another host.
};

struct Response {
  // Empty if there is none. `name` is in lower case.
  std::string Header(std::string_view name) const;
  // A strong ETag, or else any weak one with any Last-Modified.
  std::string validator() const;
  // A weak ETag alone does not promise the same bytes next time.
  bool is_validator_lasting() const;

  long status = 0;
  std::string url;       // After redirects.
  std::string redirect;  // One that has not been followed.
  Bytes body;
  bool is_too_long = false;  // The body was abandoned.
  std::vector<std::pair<std::string, std::string>> headers;
  time_t modified = 0;
};

// What a kind of server asks beyond HTTP. As it is, it stands for a plain one. Thread-safe.
class Service {
 public:
  // How a request to the service's own origin is sent. No other origin gets these headers.
  struct Sending {
    std::string url;
    std::vector<std::string> headers;
    uint64_t generation = 0;  // Of the settings that made it.
  };
  struct Explanation {
    std::string cause;  // What the server said, if anything.
    std::string remedy;
  };

  virtual ~Service() = default;

  virtual Sending Prepare(const std::string& url, const std::stop_token& /*stop*/) { return {url}; }
  // May learn from an answer, and returns whether the request is worth sending again at once.
  virtual bool Adapts(const Sending& /*sent*/, const Response& /*response*/, const std::stop_token& /*stop*/) {
    return false;
  }
  virtual bool IsBusy(const Response& response) const {
    return response.status == 408 || response.status == 429 || response.status >= 500;
  }
  virtual Explanation Explain(const Response& response) const {
    return {.remedy = response.status == 404 || response.status == 410 ? "check the URL"
                                                                       : "check the URL and its credentials"};
  }
  // The file of authorities to trust, if it has its own.
  virtual std::string authorities() const { return ""; }
};

}  // namespace tensormount::remote
