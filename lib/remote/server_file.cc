#include "remote/server_file.h"

#include <fmt/core.h>

#include "base/text.h"
#include "source/block_source.h"

namespace tensormount::remote {
namespace {

constexpr uint64_t kBlockSize = kMiB;
// The size of a file's first and last blocks. They are small, since opening a model reads only headers and indexes,
// which are at the ends of a file.
constexpr uint64_t kEdge = 64 * kKiB;

// Chooses the URL that a file's range requests go to.
class Route {
 public:
  virtual ~Route() = default;
  virtual Response Get(const Request& request, const HttpClient& client) = 0;

 protected:
  // Sends a range request. Returns nullopt if the failure could mean that the download URL has expired.
  static std::optional<Response> Try(const Request& request, const HttpClient& client) try {
    Response response = client.Get(request);
    return response.status == 206 ? std::optional(std::move(response)) : std::nullopt;
  } catch (const Error& failure) {
    failure.RethrowUnless({kTemporary, kRefused});
    return std::nullopt;
  }
};

// Remembers the target of the file's last redirect, and sends requests straight to that target. If such a request
// fails, this class goes back to the original URL.
class Redirected final : public Route {
 public:
  Redirected(std::string url, std::string target) : url_(std::move(url)), target_(std::move(target)) {}

  Response Get(const Request& request, const HttpClient& client) override {
    Request next = request;
    next.url = target();
    if (std::optional<Response> response = next.url != url_ ? Try(next, client) : std::nullopt)
      return *std::move(response);
    next.url = url_;
    Response response = client.Get(next);
    const Lock lock(mutex_);
    target_ = response.url;
    return response;
  }

 private:
  std::string target() const {
    const Lock lock(mutex_);
    return target_;
  }

  const std::string url_;
  mutable Mutex mutex_;
  std::string target_ GUARDED_BY(mutex_);
};

// Gets a file's download URL from the Hugging Face Hub's /resolve endpoint. The Hub rate-limits that endpoint, so one
// thread asks and the other threads share the answer.
class Resolved final : public Route {
 public:
  explicit Resolved(Resolver resolve) : resolve_(std::move(resolve)) {}

  Response Get(const Request& request, const HttpClient& client) override {
    Request next = request;
    uint64_t generation = 0;
    next.url = TargetAfter(generation, request.stop);
    if (std::optional<Response> response = Try(next, client)) return *std::move(response);
    next.url = TargetAfter(generation, request.stop);
    return client.Get(next);
  }

 private:
  // Returns a download URL that the caller has not tried yet. URLs are numbered from 1. Pass the number of the last URL
  // tried in `generation`, or 0 for none. On return, `generation` holds the new URL's number. Calls `resolve_` only if
  // no other thread has already fetched a newer URL.
  std::string TargetAfter(uint64_t& generation, const std::stop_token& stop) {
    {
      const Lock lock(mutex_);
      if (!resolved_.wait(mutex_, stop, [&]() REQUIRES(mutex_) { return !is_resolving_; })) throw Cancelled();
      const bool has_newer = generation < generation_;
      generation = generation_;
      if (has_newer) return target_;
      is_resolving_ = true;
    }
    const auto finish = [](Resolved* self) {
      const Lock lock(self->mutex_);
      self->is_resolving_ = false;
      self->resolved_.notify_all();
    };
    const std::unique_ptr<Resolved, decltype(finish)> turn(this, finish);
    std::string target = resolve_(stop);
    const Lock lock(mutex_);
    ++generation_;
    generation = generation_;
    target_ = std::move(target);
    return target_;
  }

  const Resolver resolve_;
  Mutex mutex_;
  std::condition_variable_any resolved_;
  bool is_resolving_ GUARDED_BY(mutex_) = false;
  uint64_t generation_ GUARDED_BY(mutex_) = 0;
  std::string target_ GUARDED_BY(mutex_);
};

class ServerFile final : public BlockSource {
 public:
  struct Version {
    uint64_t size;
    // The key for the disk cache. It is nullopt if the server gives no reliable version, such as a strong ETag. The
    // file is then cached only in memory, because a later mount could not detect stale data.
    std::optional<Key> identity;
    std::optional<std::string> validator;
  };

  ServerFile(std::string name, const Version& version, std::unique_ptr<Route> route, ClientPtr client, Runtime& runtime)
      : BlockSource(version.size, version.identity ? CachePolicy::kAlways : CachePolicy::kMemoryOnly, runtime),
        name_(std::move(name)),
        validator_(version.validator),
        identity_(version.identity.value_or(UniqueKey())),
        route_(std::move(route)),
        client_(std::move(client)) {}

  std::string name() const override { return name_; }
  Key identity() const override { return identity_; }
  bool may_change_unseen() const override { return validator_ && validator_->empty(); }
  Key KeyOf(const Block& block, const ReadOptions&) const override {
    return MakeKey("block", identity_, block.extent.offset, block.extent.size);
  }

 private:
  Block BlockAt(uint64_t offset) const override {
    const uint64_t tail = size() - std::min(size(), kEdge);
    const Extent extent = offset < kEdge   ? Extent{0, std::min(size(), kEdge)}
                          : offset >= tail ? Extent{tail, kEdge}.Overlap({kEdge, kMaxSize})
                                           : FixedBlockAt(offset, kBlockSize).extent.Overlap({kEdge, tail - kEdge});
    return {extent.offset, extent};
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const Request request{.name = name_, .range = block.extent, .stop = options.stop};
    const Response response = route_->Get(request, *client_);
    runtime().counters.source_bytes_read += response.body.size();
    if (response.status != 416) client_->RequireSuccess(request, response);
    const bool is_range = response.Header("content-range") ==
                          fmt::format("bytes {}-{}/{}", block.extent.offset, block.extent.end() - 1, size());
    const bool is_all = response.status == 200 && block.extent.size == size() && !response.is_too_long;
    if ((validator_ && response.validator() != validator_) || response.body.size() != block.extent.size ||
        !(is_range || is_all))
      throw Error(kTemporary, name_, "the file changed on the server while it was in use", "open it again");
    return response.body;
  }

  std::string name_;
  std::optional<std::string> validator_;
  Key identity_;
  std::unique_ptr<Route> route_;
  ClientPtr client_;
};

uint64_t SizeOf(const Request& request, const Response& first) {
  if (first.status == 416 || (first.status == 200 && !first.is_too_long && first.body.empty())) return 0;
  const std::string range = first.Header("content-range");
  const std::optional<uint64_t> size = ParseWhole(range.substr(range.find('/') + 1));
  if (first.status != 206 || !size || *size > kMaxSize) {
    throw Error(kUnsupported, request.name, "the server ignores range requests, or this is not a file",
                "download it, or end a folder's URL with /");
  }
  return *size;
}

}  // namespace

SourcePtr PinnedFile(const Request& request, const Response& first, ClientPtr client, Runtime& runtime) {
  ServerFile::Version version{.size = SizeOf(request, first), .validator = first.validator()};
  if (first.is_validator_lasting()) version.identity = MakeKey("url", request.url, first.validator(), version.size);
  return std::make_shared<ServerFile>(request.name, version, std::make_unique<Redirected>(request.url, first.url),
                                      std::move(client), runtime);
}

SourcePtr ListedFile(std::string name, uint64_t size, const Key& identity, Resolver resolve, ClientPtr client,
                     Runtime& runtime) {
  return std::make_shared<ServerFile>(std::move(name), ServerFile::Version{size, identity},
                                      std::make_unique<Resolved>(std::move(resolve)), std::move(client), runtime);
}

}  // namespace tensormount::remote
