#pragma once

// The Folder implementation for HTTP servers.

#include <map>

#include "remote/server_file.h"
#include "source/folder.h"

namespace tensormount::remote {

// The files under one URL. Each is pinned, when first opened, to the version it has then. Plain HTTP cannot list them;
// S3 derives from this and can.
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
  // Whether a 403 response means that the file is missing. Object stores answer so to clients that may not list them.
  virtual bool MeansAbsent(const std::string& /*name*/, const Response& /*forbidden*/) const { return true; }

  const Address& address() const { return address_; }
  const HttpClient& client() const { return *client_; }

 private:
  struct Pinned {
    SourcePtr file;
    Attributes attributes;
  };
  // Without `must_exist`, a file that the server lacks comes back null.
  Pinned OpenOnce(const std::string& name, bool must_exist) const;

  Address address_;
  ClientPtr client_;
  RuntimePtr runtime_;
  mutable Mutex mutex_;
  mutable std::map<std::string, Pinned> pinned_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::remote
