#pragma once

// The Folder implementation for HTTP servers.

#include <map>

#include "remote/server_file.h"
#include "source/folder.h"

namespace tensormount::remote {

// The files under one URL. Each file is pinned to the version that it has when it is first opened. This class cannot
// list files, since plain HTTP has no listings. Its subclass for S3 can.
class ServerFolder : public Folder {
 public:
  struct Address {
    std::string display;
    std::string base;   // Ends in `/`.
    std::string query;  // Starts with `?`, or is empty. It is appended to every file's URL.
  };

  ServerFolder(Address address, ClientPtr client, Runtime& runtime);

  std::string Describe(const std::string& name) const override { return JoinPath(address_.display, name); }
  std::vector<FolderEntry> List(const std::string& name) const override;
  bool is_remote() const final { return true; }

 protected:
  std::optional<FolderEntry> FindEntry(const std::string& name) const override;
  SourcePtr OpenFile(const std::string& name) const final;
  // Whether a 403 response means that the file is missing. For a missing file, an object store answers 403 instead of
  // 404 if the client may not list the bucket.
  virtual bool MeansAbsent(const std::string& /*name*/, const Response& /*forbidden*/) const { return true; }

  const Address& address() const { return address_; }
  const HttpClient& client() const { return *client_; }

 private:
  struct Pinned {
    SourcePtr file;
    Attributes attributes;
  };
  // Opens the file, or returns the result of opening it earlier. If the server lacks the file and `must_exist` is
  // false, the result's `file` is null.
  Pinned OpenOnce(const std::string& name, bool must_exist) const;

  Address address_;
  ClientPtr client_;
  RuntimePtr runtime_;
  mutable Mutex mutex_;
  mutable std::map<std::string, Pinned> pinned_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::remote
