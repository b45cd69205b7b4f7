#pragma once

// Opens an http(s)://, s3:// or hf:// URL as a Folder.

#include <string>

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::remote {

// A folder, and one file in it. `file` is empty if the URL names the folder itself.
struct Location {
  FolderPtr folder;
  std::string file;
};

// `url` must satisfy IsUrl.
Location OpenUrl(const std::string& url, Runtime& runtime);

// `address` is what follows s3://.
Location OpenS3(const std::string& address, Runtime& runtime);
struct HubAddress;
Location OpenHub(const HubAddress& address, Runtime& runtime);

// Resolves `path` inside `root`. If a file has that path, returns the file and its folder. Otherwise `path` is taken to
// be a folder.
Location LocateIn(const FolderPtr& root, std::string path);

}  // namespace tensormount::remote
