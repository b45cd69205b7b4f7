#pragma once

// Limits the descriptors that local sources use, and detects files that change while in use.

#include <list>
#include <map>
#include <memory>
#include <stop_token>
#include <vector>

#include "base/attributes.h"
#include "base/file.h"
#include "base/mutex.h"
#include "base/once.h"
#include "cache/key.h"
#include "source/write_watch.h"

namespace tensormount {

struct OpenFileOptions {
  size_t max_descriptors = 256;
  // Some files can change while their timestamps stay the same, as on tmpfs. If `audit` is set, each range read from
  // such a file is hashed. RequireUnchanged then rereads those ranges and compares the hashes.
  bool audit = false;
  // A new ctime may mean a write, or only a change such as chmod. If this is set, inotify tells the two apart.
  // Short-lived commands leave it off, because closing an inotify descriptor is slow.
  bool watches_for_writes = false;
  // The application's own mount point, with symlinks resolved. Folder listings leave it out.
  Path hidden;
};

class OpenFiles;

// A regular file as it was when it was opened. Reading fails once it has been rewritten. Thread-safe.
class OpenFile {
 public:
  OpenFile(OpenFiles& owner, Path path, const File& file);
  ~OpenFile();

  const std::string& name() const { return name_; }
  const struct stat& status() const { return status_; }
  const Attributes& attributes() const { return attributes_; }
  const Key& identity() const;
  void Read(uint64_t offset, MutableByteSpan into) const;
  Bytes Map(Extent extent) const;

 private:
  friend class OpenFiles;
  struct PastRead {
    Extent extent;
    uint64_t hash;
  };

  std::shared_ptr<const File> Reopen() const;
  void ReadWithoutAudit(uint64_t offset, MutableByteSpan into) const;
  void RequireSameTimes(const File& file) const;
  bool IsOnlyMetadataChange(const struct stat& now) const REQUIRES(mutex_);
  void RequireUnchanged(const std::stop_token& stop) const;
  [[noreturn]] void FailChanged() const;

  OpenFiles& owner_;
  const Path path_;
  const std::string name_;
  const std::optional<int> watch_;
  const struct stat status_;
  const Attributes attributes_;
  const bool is_audited_;
  Once<Key> identity_;
  mutable Mutex mutex_;
  mutable std::vector<PastRead> past_reads_ GUARDED_BY(mutex_);
  mutable struct stat last_seen_ GUARDED_BY(mutex_) = status_;
  mutable bool was_rewritten_ GUARDED_BY(mutex_) = false;
};

// Tracks the local files that are in use as sources. Only the most recently read files keep an open descriptor. Any
// other file is reopened by path when needed, and so becomes unreadable if it is deleted or renamed. This object must
// outlive every OpenFile. Thread-safe.
class OpenFiles {
 public:
  explicit OpenFiles(OpenFileOptions options) : options_(std::move(options)) {}

  const OpenFileOptions& options() const { return options_; }
  // `name` is the file's name in error messages.
  std::shared_ptr<const OpenFile> Open(const Path& path, const std::string& name);
  bool Contains(FileId id) const;
  // Throws unless every file in use still holds what was read from it.
  void RequireUnchanged(const std::stop_token& stop) const;

 private:
  friend class OpenFile;
  struct Held {
    const OpenFile* file;
    std::shared_ptr<const File> descriptor;
  };
  struct Entry {
    std::weak_ptr<const OpenFile> file;
    std::optional<std::list<Held>::iterator> held;
  };
  using EntryKey = std::pair<FileId, const OpenFile*>;

  static EntryKey KeyOf(const OpenFile& file) { return {FileId::Of(file.status()), &file}; }
  std::shared_ptr<const File> DescriptorOf(const OpenFile& file);
  void Hold(const OpenFile& file, std::shared_ptr<const File> descriptor) REQUIRES(mutex_);
  void Forget(const OpenFile& file);

  const OpenFileOptions options_;
  WriteWatch write_watch_;
  mutable Mutex mutex_;
  std::map<EntryKey, Entry> entries_ GUARDED_BY(mutex_);
  std::list<Held> held_ GUARDED_BY(mutex_);  // Most recently read first.
};

}  // namespace tensormount
