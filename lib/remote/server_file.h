#pragma once

#include "remote/http.h"
#include "source/source.h"

// A server's file, read with range requests through the cache.
namespace tensormount::remote {

using ClientPtr = std::shared_ptr<const HttpClient>;

// As it was when `first`, the answer to a request for its first byte, was given.
SourcePtr PinnedFile(const Request& request, const Response& first, ClientPtr client, Runtime& runtime);

// Returns the address that a file's ranges may be asked of, until that expires.
using Resolver = std::function<std::string(const std::stop_token&)>;

// One that a listing describes, and that cannot change. Nothing is asked before it is read.
SourcePtr ListedFile(std::string name, uint64_t size, const Key& identity, Resolver resolve, ClientPtr client,
                     Runtime& runtime);

}  // namespace tensormount::remote
