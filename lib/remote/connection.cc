#include "remote/connection.h"

#include <fmt/core.h>

#include <chrono>
#include <utility>

#include "remote/curl.h"

namespace tensormount::remote {
namespace {

constexpr long kTimeoutSeconds = 15;  // The timeout for connecting, and for a stalled transfer.
constexpr std::chrono::seconds kLongestSilence(3);
constexpr uint64_t kLargestListing = 64 * kMiB;

void FreeList(curl_slist* list) { Curl().slist_free_all(list); }

// The state for libcurl's callbacks. They collect the body up to a size limit, abort a cancelled request, and report a
// server that has stopped sending.
struct Transfer {
  static size_t Take(char* data, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.last_heard = std::chrono::steady_clock::now();
    transfer.overflowed = count > transfer.buffer.size() - transfer.size;
    if (transfer.overflowed) return 0;
    std::memcpy(transfer.buffer.data() + transfer.size, data, count);
    transfer.size += count;
    return count;
  }

  static int ShouldAbort(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const auto& transfer = *static_cast<const Transfer*>(self);
    if (std::chrono::steady_clock::now() - transfer.last_heard >= kLongestSilence) transfer.on_silence();
    return transfer.stop.stop_requested() ? 1 : 0;
  }

  Buffer buffer;
  const std::stop_token& stop;
  const std::function<void()>& on_silence;
  std::chrono::steady_clock::time_point last_heard = std::chrono::steady_clock::now();
  size_t size = 0;
  bool overflowed = false;
};

template <typename T>
T InfoOf(CURL* easy, CURLINFO what) {
  T value{};
  Curl().easy_getinfo(easy, what, &value);
  return value;
}

std::vector<std::pair<std::string, std::string>> HeadersOf(CURL* easy) {
  std::vector<std::pair<std::string, std::string>> headers;
  for (curl_header* header = Curl().easy_nextheader(easy, CURLH_HEADER, -1, nullptr); header != nullptr;
       header = Curl().easy_nextheader(easy, CURLH_HEADER, -1, header)) {
    headers.emplace_back(header->name, header->value);
    for (char& c : headers.back().first) c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  }
  return headers;
}

}  // namespace

Connection::Connection(std::string ca_bundle)
    : easy_(Allocated(Curl().easy_init())), ca_bundle_(std::move(ca_bundle)) {}

Connection::Outcome Connection::Send(const Request& request, const Service::PreparedRequest& sending,
                                     const std::function<void()>& on_silence) const {
  CURL* easy = easy_.get();
  const auto set = [&](CURLoption option, auto value) { Curl().easy_setopt(easy, option, value); };
  // Make the buffer at least 4 KiB, so that an error page or a redirect's body fits. A body that does not fit aborts
  // the transfer, which closes the connection.
  const uint64_t room = request.is_resolve ? 0 : request.range ? request.range->size : kLargestListing;
  Transfer transfer{Buffer(std::max(room, 4 * kKiB)), request.stop, on_silence};
  Handle<curl_slist, FreeList> headers;
  for (const std::string& header : sending.headers)
    headers.reset(Allocated(Curl().slist_append(headers.release(), header.c_str())));

  Curl().easy_reset(easy);
  set(CURLOPT_URL, sending.url.c_str());
  set(CURLOPT_NOBODY, request.is_resolve ? 1L : 0L);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "tensormount");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_FILETIME, 1L);
  set(CURLOPT_BUFFERSIZE, 512 * 1024L);
  set(CURLOPT_CONNECTTIMEOUT, kTimeoutSeconds);
  set(CURLOPT_LOW_SPEED_TIME, kTimeoutSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 100L);
  set(CURLOPT_WRITEFUNCTION, &Transfer::Take);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::ShouldAbort);
  set(CURLOPT_XFERINFODATA, &transfer);
  if (!ca_bundle_.empty()) set(CURLOPT_CAINFO, ca_bundle_.c_str());
  if (request.range) set(CURLOPT_RANGE, fmt::format("{}-{}", request.range->offset, request.range->end() - 1).c_str());

  const CURLcode code = Curl().easy_perform(easy);
  const char* redirect = InfoOf<char*>(easy, CURLINFO_REDIRECT_URL);
  const long status = InfoOf<long>(easy, CURLINFO_RESPONSE_CODE);
  return {transfer.overflowed ? CURLE_OK : code,
          {.status = status,
           .url = sending.url,
           .redirect = redirect != nullptr && status / 100 == 3 ? redirect : "",
           .body = std::move(transfer.buffer).ShareFirst(transfer.size),
           .is_too_long = transfer.overflowed,
           .headers = HeadersOf(easy),
           .modified = std::max(InfoOf<long>(easy, CURLINFO_FILETIME), 0L)},
          static_cast<uint64_t>(std::max<curl_off_t>(InfoOf<curl_off_t>(easy, CURLINFO_RETRY_AFTER), 0))};
}

void Connection::Close(void* easy) { Curl().easy_cleanup(easy); }

}  // namespace tensormount::remote
