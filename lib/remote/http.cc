#include "remote/http.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "base/environment.h"
#include "base/text.h"
#include "remote/curl.h"
#include "remote/url.h"
#include "source/folder.h"

namespace tensormount::remote {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kMaxAttempts = 5;
constexpr int kMaxPauses = 10;
constexpr int kMaxRedirects = 10;
constexpr milliseconds kFirstBackOff(200);
constexpr uint64_t kLongestPause = 3600;

bool IsWorthRetrying(CURLcode code) {
  constexpr std::array kTransientCodes = {CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                                          CURLE_PARTIAL_FILE,         CURLE_GOT_NOTHING,     CURLE_SEND_ERROR,
                                          CURLE_RECV_ERROR,           CURLE_HTTP2,           CURLE_HTTP2_STREAM,
                                          CURLE_SSL_CONNECT_ERROR};
  return std::ranges::count(kTransientCodes, code) > 0;
}

void Sleep(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

// Returns how long the server asks us to wait. That is given either in Retry-After, or in a header such as `RateLimit:
// "resolvers";r=0;t=SECONDS`.
seconds PauseAskedBy(const Connection::Outcome& outcome) {
  std::string limit = outcome.response.status == 429 ? outcome.response.Header("ratelimit") : "";
  std::erase(limit, ' ');
  const size_t at = limit.find(";t=");
  // `t` is the number of seconds until the rate limit resets. The server rounds it down, so add a second.
  const uint64_t until_reset =
      at == std::string::npos ? 0 : std::min<uint64_t>(std::strtoull(&limit[at + 3], nullptr, 10), kLongestPause) + 1;
  return seconds(std::max(until_reset, std::min(outcome.retry_after, kLongestPause)));
}

std::string StatusText(const Response& response, const std::string& cause) {
  constexpr size_t kLongestCause = 400;
  return fmt::format("the server answered {}{}", response.status,
                     cause.empty() ? "" : " (" + cause.substr(0, kLongestCause) + ")");
}

}  // namespace

HttpClient::HttpClient(const std::string& base_url, std::shared_ptr<Service> service, const Runtime& runtime)
    : origin_(OriginOf(base_url)),
      service_(std::move(service)),
      options_(runtime.options),
      ca_bundle_(service_->ca_bundle()) {
  if (ca_bundle_.empty()) ca_bundle_ = FromEnvironment({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}, Curl().ca_bundle);
  if (!ca_bundle_.empty()) ca_bundle_ = std::filesystem::absolute(ca_bundle_);
}

Response HttpClient::Get(Request request) const {
  std::stop_source either;
  const auto relay = [&] { either.request_stop(); };
  const std::stop_callback on_all_stopped(options_.stop, relay);
  const std::stop_callback on_this_stopped(request.stop, relay);
  request.stop = either.get_token();
  for (int failures = 0, pauses = 0;;) {
    Connection::Outcome outcome = Follow(request);
    if (outcome.code == CURLE_OK && !service_->IsBusy(outcome.response)) return std::move(outcome.response);
    const seconds pause = PauseAskedBy(outcome);
    // The first kMaxPauses "429 Too Many Requests" responses do not count as failures. One request can get several of
    // them, because other programs may use up the renewed quota while we wait.
    const bool is_limited = outcome.response.status == 429 && pause > seconds(0);
    if (is_limited) ++pauses;
    if (!is_limited || pauses > kMaxPauses) {
      ++failures;
      if (failures == kMaxAttempts || (outcome.code != CURLE_OK && !IsWorthRetrying(outcome.code)))
        Fail(request, outcome, failures);
    }
    if (pause > seconds(0)) {
      Pause(pause, request);
    } else {
      Sleep(kFirstBackOff * (1 << failures) / 2, request.stop);
    }
    AwaitEndOfPause(request.stop);
  }
}

void HttpClient::Fail(const Request& request, const Connection::Outcome& last, int attempts) const {
  if (last.code == CURLE_PEER_FAILED_VERIFICATION)
    throw Error(kRefused, request.name, Curl().easy_strerror(last.code),
                "set SSL_CERT_FILE to the certificate of its CA");
  const std::string cause = last.code != CURLE_OK ? Curl().easy_strerror(last.code)
                                                  : StatusText(last.response, service_->Explain(last.response).cause);
  if (attempts < kMaxAttempts) throw Error(kTemporary, request.name, cause, "check the URL");
  throw Error(kTemporary, request.name, fmt::format("{}, {} times", cause, attempts),
              "try again when the server is back");
}

void HttpClient::RequireSuccess(const Request& request, const Response& response) const {
  if (response.status / 100 == 2) return;
  const auto [cause, remedy] = service_->Explain(response);
  throw Error(response.status == 404 || response.status == 410 ? kAbsent : kRefused, request.name,
              StatusText(response, cause), remedy);
}

void HttpClient::Pause(seconds time, const Request& request) const {
  const Lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  const bool was_paused = end_of_pause_ > now;
  end_of_pause_ = std::max(end_of_pause_, now + time);
  if (was_paused) return;
  options_.log(Severity::kNote,
               Printable(fmt::format("{}: waiting {} s, as the server asks", request.name, time.count())));
}

void HttpClient::AwaitEndOfPause(const std::stop_token& stop) const {
  const auto left = [&] {
    const Lock lock(mutex_);
    return end_of_pause_ - Clock::now();
  };
  while (!stop.stop_requested() && left().count() > 0) Sleep(left(), stop);
}

void HttpClient::ReportNoResponse(const Request& request) const {
  const Lock lock(mutex_);
  if (Clock::now() < next_note_) return;
  next_note_ = Clock::now() + seconds(30);
  options_.log(Severity::kNote, Printable(request.name + ": waiting for the server, which does not answer"));
}

// Follows redirects here and not in libcurl, so that we control which hosts get the credentials.
Connection::Outcome HttpClient::Follow(const Request& request) const {
  std::string url = request.url;
  for (int steps = 0; steps <= kMaxRedirects; ++steps) {
    const bool is_own = OriginOf(url) == origin_;
    if (is_own) AwaitEndOfPause(request.stop);
    const Service::PreparedRequest sending =
        is_own ? service_->Prepare(url, request.stop) : Service::PreparedRequest{url};
    Connection::Outcome outcome = Send(request, sending);
    if (is_own && outcome.code == CURLE_OK && service_->UpdateAndShouldRetry(sending, outcome.response, request.stop))
      continue;
    outcome.response.url = url;
    const std::string& next = outcome.response.redirect;
    if (next.empty()) return outcome;
    if (!next.starts_with("https://") && !(url.starts_with("http://") && next.starts_with("http://")))
      throw Error(kRefused, request.name, "the server redirects to something other than HTTPS", "check the server");
    if (request.is_resolve && OriginOf(next) != origin_) return outcome;
    url = next;
  }
  throw Error(kTemporary, request.name, "the server redirects in a loop", "check the server");
}

Connection::Outcome HttpClient::Send(const Request& request, const Service::PreparedRequest& sending) const {
  const auto borrow = [&] {
    const Lock lock(mutex_);
    const auto is_free = [&]() REQUIRES(mutex_) { return connections_in_use_ < kMaxConnections; };
    if (!returned_.wait(mutex_, request.stop, is_free) || request.stop.stop_requested()) throw Cancelled();
    if (idle_.empty()) idle_.emplace_back(ca_bundle_);
    Connection last = std::move(idle_.back());
    idle_.pop_back();
    ++connections_in_use_;
    return last;
  };
  const auto give_back = [this](Connection* connection) {
    const Lock lock(mutex_);
    --connections_in_use_;
    idle_.push_back(std::move(*connection));
    returned_.notify_all();
  };
  Connection connection = borrow();
  const std::unique_ptr<Connection, decltype(give_back)> loan(&connection, give_back);
  Connection::Outcome outcome = connection.Send(request, sending, [&] { ReportNoResponse(request); });
  if (request.stop.stop_requested() && outcome.code != CURLE_OK) throw Cancelled();
  return outcome;
}

}  // namespace tensormount::remote
