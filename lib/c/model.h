#pragma once

// The object behind the C API's tensormount_model handle.

#include <deque>

#include "base/once.h"
#include "c/entries.h"
#include "c/tensormount.h"
#include "open/opened.h"
#include "options/settings.h"

// An open model, with its description in the C API's structs. Thread-safe.
struct tensormount_model {
 public:
  // If `needs_model` is false, `source` may be anything that can be mounted, such as a folder of several models.
  tensormount_model(const std::string& source, const tensormount::Settings& settings, bool needs_model,
                    const std::stop_token& stop);
  ~tensormount_model() { closing_.request_stop(); }

  // False in a forked child, where the model's threads are gone and may have left its mutexes locked.
  bool is_ours() const;

  const tensormount_summary& summary() const { return summary_; }
  const std::vector<tensormount_tensor>& tensors() const { return tensors_; }
  const std::vector<tensormount_metadata>& metadata() const { return metadata_; }
  const std::vector<tensormount_skipped>& skipped() const { return skipped_; }
  const std::vector<tensormount_file>& files() const { return listing().files; }
  size_t FindTensor(std::string_view name) const;
  tensormount::Entries& entries() const;
  const tensormount_entry* FindConfiguration() const;

  void Read(std::span<const tensormount_range> ranges, const std::stop_token& stop) const;
  const char* TakeWarning();

 private:
  struct Listing {
    tensormount::FolderPtr folder;
    std::vector<tensormount::FolderEntry> entries;
    std::deque<std::string> versions;
    std::vector<tensormount_file> files;
    // Kept open, so that a file's checksum is verified only once.
    std::deque<tensormount::Once<tensormount::SourcePtr>> opened;
  };

  void KeepWarning(std::string_view line);
  void Describe(bool is_remote);
  tensormount::FolderPtr FolderToList() const;
  const Listing& listing() const;
  tensormount::SourcePtr SourceOf(const tensormount_range& range) const;
  const tensormount::Model& model() const { return opened_ ? opened_->Inspect().model : no_model_; }
  void RequireSameProcess() const;

  const pid_t process_;
  std::stop_source closing_;
  tensormount::Mutex mutex_;
  std::deque<std::string> warnings_ GUARDED_BY(mutex_);
  size_t warnings_taken_ GUARDED_BY(mutex_) = 0;
  const tensormount::RuntimePtr runtime_;
  tensormount::Place place_;
  const std::string name_;
  tensormount::OpenedPtr opened_;  // Null for a folder of models that was opened with -o collection.
  const tensormount::Model no_model_{.format = "none"};
  std::vector<const tensormount::View*> views_;
  const bool has_passes_;
  // Set only by tensormount_open_tree. After tensormount_open, entries() builds the tree of files on first use.
  tensormount::DirectoryPtr root_;
  tensormount::Once<std::unique_ptr<tensormount::Entries>> entries_;

  std::string version_;
  tensormount_summary summary_{};
  std::vector<tensormount_tensor> tensors_;
  std::vector<tensormount_metadata> metadata_;
  std::vector<tensormount_skipped> skipped_;
  tensormount::Once<std::unordered_map<std::string_view, size_t>> by_name_;
  tensormount::Once<Listing> listing_;
};
