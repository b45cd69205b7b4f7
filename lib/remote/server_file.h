#pragma once

// Sources that read a remote file with range requests, through the block cache.

#include "remote/http.h"
#include "source/source.h"

namespace tensormount::remote {

using ClientPtr = std::shared_ptr<const HttpClient>;

// Returns a source for the current version of a remote file. `first` is the response to a request for the file's first
// byte, and identifies that version. Reads fail if the server later reports another version.
SourcePtr PinnedFile(const Request& request, const Response& first, ClientPtr client, Runtime& runtime);

// A function that returns a file's download URL. Such a URL may expire, so the function may be called repeatedly.
using Resolver = std::function<std::string(const std::stop_token&)>;

// Returns a source for an immutable remote file whose size is already known from a folder listing. No request is sent
// until the file is read.
SourcePtr ListedFile(std::string name, uint64_t size, const Key& identity, Resolver resolve, ClientPtr client,
                     Runtime& runtime);

}  // namespace tensormount::remote
