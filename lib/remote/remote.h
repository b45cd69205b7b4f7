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

// `path` below `root` is a file if there is one of that name, and otherwise a folder.
Location LocateIn(const FolderPtr& root, std::string path);

}  // namespace tensormount::remote
