#pragma once

#include <map>

#include "remote/http.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::remote {

// The files under one URL, read with range requests through the cache. Each is pinned, when first opened, to the
// version it has then. Plain HTTP cannot list them; S3 and the Hub derive from this and can.
class ServerFolder : public Folder {
 public:
  struct Address {
    std::string display;
    std::string base;   // Ends in `/`.
    std::string query;  // With its `?`, or empty. It goes with every file.
  };

  ServerFolder(Address address, std::shared_ptr<const HttpClient> client, Runtime& runtime);

  std::string Describe(const std::string& name) const override { return JoinPath(address_.display, name); }
  std::vector<FolderEntry> List(const std::string& name) const override;
  bool is_remote() const final { return true; }

 protected:
  std::optional<FolderEntry> FindEntry(const std::string& name) const override;
  SourcePtr OpenFile(const std::string& name) const final;
  const Address& address() const { return address_; }
  // The body of a successful answer.
  Bytes Fetch(const std::string& url) const;

 private:
  struct Pinned {
    SourcePtr file;
    Attributes attributes;
  };
  // Without `must_exist`, a file that the server lacks or withholds comes back null.
  Pinned OpenOnce(const std::string& name, bool must_exist) const;

  Address address_;
  std::shared_ptr<const HttpClient> client_;
  RuntimePtr runtime_;
  mutable Mutex mutex_;
  mutable std::map<std::string, Pinned> pinned_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::remote
