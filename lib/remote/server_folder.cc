#include "remote/server_folder.h"

#include <fmt/core.h>

#include "base/text.h"
#include "remote/url.h"
#include "source/block_source.h"

namespace tensormount::remote {
namespace {

constexpr uint64_t kBlockSize = kMiB;
constexpr uint64_t kEdge = 64 * kKiB;  // Headers and directories are at a file's ends, so the blocks there are small.

class ServerFile final : public BlockSource {
 public:
  ServerFile(Request request, const Response& first, uint64_t size, std::shared_ptr<const HttpClient> client,
             Runtime& runtime)
      // Without a lasting validator, nothing would tell the next mount that the file has changed.
      : BlockSource(size, first.is_validator_lasting ? CachePolicy::kAlways : CachePolicy::kMemoryOnly, runtime),
        request_(std::move(request)),
        validator_(first.validator),
        identity_(first.is_validator_lasting ? MakeKey("url", request_.url, validator_, size) : UniqueKey()),
        client_(std::move(client)),
        target_(first.url) {}

  std::string name() const override { return request_.name; }
  Key identity() const override { return identity_; }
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
    const Response response = Get(block.extent, options.stop);
    runtime().counters.source_bytes_read += response.body.size();
    if (response.status != 416) client_->RequireSuccess(request_, response);
    if (response.validator != validator_ || response.body.size() != block.extent.size ||
        response.content_range != fmt::format("bytes {}-{}/{}", block.extent.offset, block.extent.end() - 1, size())) {
      throw Error(kTemporary, name(), "the file changed on the server while it was in use", "open it again");
    }
    return response.body;
  }

  // Straight from where the last redirect led, until that address expires.
  Response Get(Extent range, const std::stop_token& stop) const {
    Request request{target(), request_.name, range, stop};
    if (request.url != request_.url) {
      try {
        if (Response response = client_->Get(request); response.status == 206) return response;
      } catch (const Error& failure) {
        failure.RethrowUnless({kTemporary, kRefused});  // The first server may know of another.
      }
    }
    request.url = request_.url;
    Response response = client_->Get(request);
    const Lock lock(mutex_);
    target_ = response.url;
    return response;
  }

  std::string target() const {
    const Lock lock(mutex_);
    return target_;
  }

  Request request_;
  std::string validator_;
  Key identity_;
  std::shared_ptr<const HttpClient> client_;
  mutable Mutex mutex_;
  mutable std::string target_ GUARDED_BY(mutex_);
};

// From the answer to a request for the first byte.
uint64_t SizeOf(const Request& request, const Response& response) {
  if (response.status == 416 || (response.status == 200 && !response.is_too_long && response.body.empty())) return 0;
  const std::string_view total = std::string_view(response.content_range).substr(response.content_range.find('/') + 1);
  const std::optional<uint64_t> size = ParseWhole(total);
  if (response.status != 206 || !size || *size > kMaxSize) {
    throw Error(kUnsupported, request.name, "the server ignores range requests, or this is not a file",
                "download it, or end a folder's URL with /");
  }
  return *size;
}

}  // namespace

ServerFolder::ServerFolder(Address address, std::shared_ptr<const HttpClient> client, Runtime& runtime)
    : address_(std::move(address)), client_(std::move(client)), runtime_(runtime.shared_from_this()) {}

std::vector<FolderEntry> ServerFolder::List(const std::string& name) const {
  throw Error(
      kUnsupported, Describe(name), "this needs a list of the folder's files, which plain HTTP cannot give",
      "pass the URL of the model's file or index; for SBGLI1 and ModelContainer sets use s3://, hf:// or a pack");
}

std::optional<FolderEntry> ServerFolder::FindEntry(const std::string& name) const {
  const Pinned pinned = OpenOnce(name, false);
  if (!pinned.file) return std::nullopt;
  return FolderEntry{name, false, pinned.file->size(), pinned.attributes};
}

SourcePtr ServerFolder::OpenFile(const std::string& name) const { return OpenOnce(name, true).file; }

Bytes ServerFolder::Fetch(const std::string& url) const {
  const Request request{url, address_.display};
  const Response response = client_->Get(request);
  client_->RequireSuccess(request, response);
  if (response.is_too_long)
    throw Error(kUnsupported, request.name, "its listing is longer than 64 MiB", "name one of its files");
  return response.body;
}

// A GET, because a signed URL is not valid for HEAD.
ServerFolder::Pinned ServerFolder::OpenOnce(const std::string& name, bool must_exist) const {
  if (const Lock lock(mutex_); pinned_.contains(name)) return pinned_.at(name);
  const Request request{address_.base + EncodedPath(name) + address_.query, Describe(name), Extent{0, 1}};
  const Response response = client_->Get(request);
  // Object stores answer 403 for a missing file, unless one may list them.
  if (!must_exist && (response.status == 404 || response.status == 403 || response.status == 410)) return {};
  if (response.status != 416) client_->RequireSuccess(request, response);
  const Pinned pinned{std::make_shared<ServerFile>(request, response, SizeOf(request, response), client_, *runtime_),
                      {.modified = {response.modified}}};
  const Lock lock(mutex_);
  return pinned_.try_emplace(name, pinned).first->second;
}

}  // namespace tensormount::remote
