#include "remote/http.h"

#include <fmt/core.h>

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/hash.h"
#include "remote/curl.h"
#include "remote/url.h"

namespace tensormount::remote {
namespace {

using std::chrono::milliseconds;

constexpr int kMostAttempts = 5;
constexpr int kMostRedirects = 10;
constexpr milliseconds kFirstBackOff(200);
constexpr milliseconds kLongestBackOff(10'000);
constexpr long kTimeoutSeconds = 15;  // To connect, and for a transfer that has stalled.
constexpr uint64_t kLargestListing = 64 * kMiB;

void FreeList(curl_slist* list) { Curl().slist_free_all(list); }

// Takes the body, up to a limit.
struct Receiver {
  Buffer buffer;
  size_t size = 0;
  bool overflowed = false;

  static size_t Take(char* data, size_t /*one*/, size_t count, void* self) {
    auto& receiver = *static_cast<Receiver*>(self);
    receiver.overflowed = count > receiver.buffer.size() - receiver.size;
    if (receiver.overflowed) return 0;
    std::memcpy(receiver.buffer.data() + std::exchange(receiver.size, receiver.size + count), data, count);
    return count;
  }
};

int AbortIfStopped(void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

std::string HeaderOf(CURL* easy, const char* name) {
  curl_header* header = nullptr;
  return Curl().easy_header(easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
}

template <typename T>
T InfoOf(CURL* easy, CURLINFO what) {
  T value{};
  Curl().easy_getinfo(easy, what, &value);
  return value;
}

bool IsWorthRetrying(CURLcode code) {
  constexpr std::array kPassing = {CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                                   CURLE_PARTIAL_FILE,         CURLE_GOT_NOTHING,     CURLE_SEND_ERROR,
                                   CURLE_RECV_ERROR,           CURLE_HTTP2,           CURLE_HTTP2_STREAM,
                                   CURLE_SSL_CONNECT_ERROR};
  return std::ranges::count(kPassing, code) > 0;
}

void Sleep(milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

struct HttpClient::Attempt {
  CURLcode code;
  Response response;
  std::string redirect;
  milliseconds retry_after;
};

HttpClient::HttpClient(const std::string& base_url, Credentials credentials, std::stop_token stop)
    : origin_(OriginOf(base_url)), credentials_(std::move(credentials)), stop_(std::move(stop)) {
  const std::string certificates = FromEnvironment({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}, Curl().authorities);
  if (!certificates.empty()) certificates_ = std::filesystem::absolute(certificates);
}

Response HttpClient::Get(Request request) const {
  std::stop_source either;
  const auto relay = [&] { either.request_stop(); };
  const std::stop_callback on_all_stopped(stop_, relay);
  const std::stop_callback on_this_stopped(std::exchange(request.stop, either.get_token()), relay);
  for (int number = 1;; ++number) {
    if (request.stop.stop_requested()) throw Cancelled();
    Attempt attempt = Follow(request);
    const long status = attempt.response.status;
    const bool is_busy = status == 408 || status == 429 || status >= 500;
    if (attempt.code == CURLE_OK && !is_busy) return std::move(attempt.response);
    if (request.stop.stop_requested()) throw Cancelled();
    const std::string cause =
        attempt.code != CURLE_OK ? Curl().easy_strerror(attempt.code) : fmt::format("the server answered {}", status);
    if (attempt.code != CURLE_OK && !IsWorthRetrying(attempt.code)) {
      const bool is_untrusted = attempt.code == CURLE_PEER_FAILED_VERIFICATION;
      throw Error(is_untrusted ? kRefused : kTemporary, request.name, cause,
                  is_untrusted ? "name its authority's certificate in SSL_CERT_FILE" : "check the URL");
    }
    if (number == kMostAttempts) {
      throw Error(kTemporary, request.name, fmt::format("{}, {} times", cause, number),
                  "try again when the server is back");
    }
    Sleep(std::clamp(attempt.retry_after, kFirstBackOff * (1 << (number - 1)), kLongestBackOff), request.stop);
  }
}

void HttpClient::RequireSuccess(const Request& request, const Response& response) const {
  if (response.status / 100 == 2) return;
  const bool is_absent = response.status == 404 || response.status == 410;
  throw Error(is_absent ? kAbsent : kRefused, request.name, fmt::format("the server answered {}", response.status),
              is_absent ? "check the URL" : credentials_.advice);
}

// By hand, so that it is our rule which hosts get the credentials.
HttpClient::Attempt HttpClient::Follow(const Request& request) const {
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Attempt attempt = Send(request, url);
    if (attempt.redirect.empty()) return attempt;
    if (!attempt.redirect.starts_with("https://") &&
        !(url.starts_with("http://") && attempt.redirect.starts_with("http://"))) {
      throw Error(kRefused, request.name, "the server redirects to something other than HTTPS", "check the server");
    }
    url = attempt.redirect;
  }
  throw Error(kTemporary, request.name, "the server redirects in a loop", "check the server");
}

HttpClient::Attempt HttpClient::Send(const Request& request, const std::string& url) const {
  Connection connection = Borrow();
  CURL* easy = connection.get();
  const auto set = [&](CURLoption option, auto value) { Curl().easy_setopt(easy, option, value); };
  // An error page or a redirect has a body too, and abandoning it would cost the connection.
  Receiver receiver{Buffer(request.range ? std::max(request.range->size, 4 * kKiB) : kLargestListing)};
  Curl().easy_reset(easy);
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "tensormount");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_FILETIME, 1L);
  set(CURLOPT_BUFFERSIZE, 512 * 1024L);
  set(CURLOPT_CONNECTTIMEOUT, kTimeoutSeconds);
  set(CURLOPT_LOW_SPEED_TIME, kTimeoutSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 100L);
  set(CURLOPT_WRITEFUNCTION, &Receiver::Take);
  set(CURLOPT_WRITEDATA, &receiver);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &AbortIfStopped);
  set(CURLOPT_XFERINFODATA, &request.stop);
  if (!certificates_.empty()) set(CURLOPT_CAINFO, certificates_.c_str());
  if (request.range) set(CURLOPT_RANGE, fmt::format("{}-{}", request.range->offset, request.range->end() - 1).c_str());

  Handle<curl_slist, FreeList> headers;
  if (OriginOf(url) == origin_) {
    const auto add = [&](const std::string& header) {
      headers.reset(Allocated(Curl().slist_append(headers.release(), header.c_str())));
    };
    std::ranges::for_each(credentials_.headers, add);
    if (!credentials_.aws_keys.empty()) {
      add("x-amz-content-sha256: " + Hex(Sha256::Of({})));  // S3 demands it, and older libcurl does not add it.
      set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", credentials_.aws_region).c_str());
      set(CURLOPT_USERPWD, credentials_.aws_keys.c_str());
    }
    set(CURLOPT_HTTPHEADER, headers.get());
  }

  const CURLcode code = Curl().easy_perform(easy);
  const std::string etag = HeaderOf(easy, "ETag");
  const std::string modified = HeaderOf(easy, "Last-Modified");
  const bool is_strong = !etag.empty() && !etag.starts_with("W/");
  const char* redirect = InfoOf<char*>(easy, CURLINFO_REDIRECT_URL);
  const long status = InfoOf<long>(easy, CURLINFO_RESPONSE_CODE);
  Attempt attempt{receiver.overflowed ? CURLE_OK : code,
                  {status, url, std::move(receiver.buffer).ShareFirst(receiver.size), receiver.overflowed,
                   HeaderOf(easy, "Content-Range"), is_strong ? etag : etag + modified, is_strong || !modified.empty(),
                   std::max(InfoOf<long>(easy, CURLINFO_FILETIME), 0L)},
                  redirect != nullptr && status / 100 == 3 ? redirect : "",
                  std::chrono::seconds(std::min<curl_off_t>(InfoOf<curl_off_t>(easy, CURLINFO_RETRY_AFTER), 3600))};
  const Lock lock(mutex_);
  idle_.push_back(std::move(connection));
  return attempt;
}

HttpClient::Connection HttpClient::Borrow() const {
  const Lock lock(mutex_);
  if (idle_.empty()) return Connection(Allocated(Curl().easy_init()));
  Connection connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

void HttpClient::Close(void* easy) { Curl().easy_cleanup(easy); }

}  // namespace tensormount::remote
