#pragma once

// Sources that read a remote file with range requests, through the block cache.

#include "remote/http.h"
#include "source/source.h"

namespace tensormount::remote {

using ClientPtr = std::shared_ptr<const HttpClient>;

// The file at the version that `first`, the response to a request for its first byte, describes. Reads fail if the
// server later reports another version.
SourcePtr PinnedFile(const Request& request, const Response& first, ClientPtr client, Runtime& runtime);

// Returns a URL for range requests to a file. The URL may expire, and the resolver is then called again.
using Resolver = std::function<std::string(const std::stop_token&)>;

// A file that a listing describes and that cannot change. No request is sent until it is read.
SourcePtr ListedFile(std::string name, uint64_t size, const Key& identity, Resolver resolve, ClientPtr client,
                     Runtime& runtime);

}  // namespace tensormount::remote
