#pragma once

#include <ctime>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/handle.h"
#include "base/mutex.h"

namespace tensormount::remote {

// Sent to one origin, and to no other that it redirects to.
struct Credentials {
  std::vector<std::string> headers;
  std::string aws_keys;  // "ID:SECRET", to sign with Signature V4.
  std::string aws_region;
  std::string advice = "check the URL and its credentials";  // For a 401 or 403.
};

struct Request {
  std::string url;
  std::string name;  // What messages call it.
  std::optional<Extent> range;
  std::stop_token stop;
};

struct Response {
  long status = 0;
  std::string url;  // After redirects.
  Bytes body;
  bool is_too_long = false;  // The body was abandoned.
  std::string content_range;
  std::string validator;              // A strong ETag, or else any weak one with any Last-Modified.
  bool is_validator_lasting = false;  // A weak ETag alone does not promise the same bytes next time.
  time_t modified = 0;
};

// GET requests over reused connections, with TLS verified. Thread-safe.
class HttpClient {
 public:
  // `stop` cancels every request.
  HttpClient(const std::string& base_url, Credentials credentials, std::stop_token stop);

  // Follows redirects. Retries 408, 429, 5xx and broken connections for a while, and then throws.
  Response Get(Request request) const;
  // Throws unless the status is 2xx.
  void RequireSuccess(const Request& request, const Response& response) const;

 private:
  struct Attempt;
  static void Close(void* easy);
  using Connection = Handle<void, Close>;

  Attempt Follow(const Request& request) const;
  Attempt Send(const Request& request, const std::string& url) const;
  Connection Borrow() const;

  std::string origin_;
  Credentials credentials_;
  std::string certificates_;
  std::stop_token stop_;
  mutable Mutex mutex_;
  mutable std::vector<Connection> idle_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::remote
