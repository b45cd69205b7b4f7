#include "formats/sbgli1/shards.h"

#include <fmt/core.h>

#include <deque>
#include <map>
#include <set>

#include "base/text.h"
#include "formats/lfs_pointer.h"
#include "source/compose.h"
#include "source/stream.h"
#include "source/wrapper.h"

namespace tensormount::sbgli1 {
namespace {

// The manifest does not name the shard files. To identify a shard's file, we hash a sample chunk (a "probe") in each
// candidate file and compare the hash with the manifest. One chunk may not be enough, since it may be damaged or be
// identical in several files. This is the most chunks that are tried for one shard.
constexpr size_t kMaxProbes = 8;

struct Candidate {
  ShardFile file;

  bool is_taken = false;
};
using Shortlist = std::vector<Candidate*>;

// The candidate files of one size. A shard's file is sought in the group that has the shard's size.
struct Group {
  std::deque<Candidate> all;
  // Keyed by the last number in the file's name, which hints at its shard index.
  std::map<uint64_t, Shortlist> by_number;
  // For each byte range that has been hashed so far, the files grouped by their hash of that range.
  std::map<Extent, std::map<Digest, Shortlist>> by_content;
};

std::optional<uint64_t> LastNumberIn(std::string_view name) {
  name = name.substr(0, name.rfind("-of-"));
  name = name.substr(0, name.find_last_of("0123456789") + 1);
  name.remove_prefix(name.find_last_not_of("0123456789") + 1);
  return ParseWhole(name);
}

class Search {
 public:
  Search(const Manifest& manifest, const Input& input)
      : manifest_(manifest), input_(input), probes_(manifest.shards.size()), found_(manifest.shards.size()) {
    for (const ShardRecord& shard : manifest.shards) hashes_by_size_[shard.size].insert(shard.sha256);
    ChooseProbes();
  }

  std::vector<std::optional<ShardFile>> Run() {
    const std::vector<FolderEntry> files = input_.folder->Files();
    for (const FolderEntry& entry : files) {
      if (hashes_by_size_.contains(entry.size)) Consider(entry, [](const SourcePtr& stored) { return stored; });
    }
    // Try gzip and zstd files only if a shard is still missing. Finding such a file's uncompressed size takes a pass
    // over the whole file.
    if (!MatchAll()) {
      const ReadDeclaredSize largest = [&](const SourcePtr&) { return hashes_by_size_.rbegin()->first; };
      for (const FolderEntry& entry : files) {
        Consider(entry, [&](const SourcePtr& stored) {
          return IsWrapped(stored) ? Unwrap(stored, input_.runtime, largest) : nullptr;
        });
      }
      MatchAll();
    }
    for (size_t shard = 0; shard < found_.size(); ++shard) {
      if (!found_[shard] && !probes_[shard].empty()) TakeOnlyUnclaimedFile(shard);
    }
    return found_;
  }

 private:
  // Chooses the sample chunks whose hashes will identify each shard's file. Prefers distinctive chunks: a chunk helps
  // less if other shards have the same bytes at the same offset. Among equally distinctive chunks, prefers small ones.
  void ChooseProbes() {
    const auto content = [](const ChunkRecord* chunk) { return std::tie(chunk->extent.offset, chunk->sha256); };
    std::vector<const ChunkRecord*> chunks;
    for (const ChunkRecord& chunk : manifest_.chunks) {
      if (chunk.extent.size > 0 && chunk.extent.FitsIn(manifest_.shards[chunk.shard].size)) chunks.push_back(&chunk);
    }
    std::ranges::stable_sort(chunks, {}, content);
    std::vector<std::tuple<size_t, uint64_t, const ChunkRecord*>> ranked;
    for (auto first = chunks.begin(); first != chunks.end();) {
      const auto last = std::find_if(first, chunks.end(), [&](auto* one) { return content(one) != content(*first); });
      for (const size_t copies = last - first; first != last; ++first) {
        ranked.emplace_back(copies, (*first)->extent.size, *first);
      }
    }
    std::ranges::sort(ranked);
    for (const auto& [copies, size, chunk] : ranked) {
      if (probes_[chunk->shard].size() < kMaxProbes) probes_[chunk->shard].push_back(chunk);
    }
  }

  void Consider(const FolderEntry& entry, const std::function<SourcePtr(const SourcePtr&)>& content_of) {
    try {
      const SourcePtr stored = input_.folder->Open(entry.name);
      if (stored->name() == input_.stored->name()) return;
      const SourcePtr content = content_of(stored);
      if (!content || !hashes_by_size_.contains(content->size())) return;
      Group& group = groups_[content->size()];
      Candidate& candidate = group.all.emplace_back(Candidate{{stored, content}});
      if (const std::optional<uint64_t> number = LastNumberIn(entry.name)) {
        group.by_number[*number].push_back(&candidate);
      }
      group.by_content.clear();
    } catch (const Error& error) {
      error.RethrowUnless(kProblemWithFile);
      unreadable_ = input_.runtime.Explain(error);  // This is reported only if a shard is not found.
    }
  }

  bool MatchAll() {
    bool complete = true;
    for (size_t shard = 0; shard < found_.size(); ++shard) {
      if (!found_[shard]) Match(shard);
      complete = complete && (found_[shard] || probes_[shard].empty());
    }
    return complete;
  }

  void Match(size_t shard) {
    const uint64_t size = manifest_.shards[shard].size;
    Group& group = groups_[size];
    Shortlist hinted = group.by_number[shard];
    std::ranges::copy(group.by_number[shard + 1], std::back_inserter(hinted));
    if (group.all.size() == 1 && hashes_by_size_[size].size() == 1 && !probes_[shard].empty()) {
      Take(shard, group.all.front());
    } else if (Candidate* best = Narrow(hinted, shard)) {
      Take(shard, *best);
    } else if (Candidate* other = Narrow(CandidatesMatchingProbe(group, shard), shard)) {
      Take(shard, *other);
    }
  }

  // Returns the files in `group` that have the expected hash for one of the shard's sample chunks. Tries the chunks in
  // turn, and stops at the first chunk that any file matches.
  // The hashes are cached by byte range. Most shards have their chunks at the same offsets, so the cache usually avoids
  // rereading each file for every shard.
  Shortlist CandidatesMatchingProbe(Group& group, size_t shard) {
    for (const ChunkRecord* probe : probes_[shard]) {
      std::map<Digest, Shortlist>& by_hash = group.by_content[probe->extent];
      if (by_hash.empty()) {
        for (Candidate& one : group.all) by_hash[HashOf(*one.file.content, probe->extent)].push_back(&one);
      }
      if (const auto found = by_hash.find(probe->sha256); found != by_hash.end()) return found->second;
    }
    return {};
  }

  // Picks the shard's file from `candidates`. For each of the shard's sample chunks in turn, drops the candidates that
  // have the wrong hash. Returns null if no candidate matches any of the chunks.
  Candidate* Narrow(Shortlist candidates, size_t shard) {
    bool any_matched = false;
    for (const ChunkRecord* probe : probes_[shard]) {
      Shortlist matching;
      std::ranges::copy_if(candidates, std::back_inserter(matching), [&](const Candidate* one) {
        return HashOf(*one->file.content, probe->extent) == probe->sha256;
      });
      if (matching.empty()) continue;  // The right file may be damaged in this chunk, so try the next chunk.
      any_matched = true;
      candidates = matching;
      if (candidates.size() == 1) break;
    }
    return any_matched ? candidates.front() : nullptr;
  }

  Digest HashOf(const Source& file, Extent extent) {
    const Key key = MakeKey("sha256 of", file.identity(), extent.offset, extent.size);
    if (const auto known = hashed_.find(key); known != hashed_.end()) return known->second;
    const bool worth_a_note = extent.size > 64 * kKiB;
    const std::optional<Bytes> note = worth_a_note ? input_.runtime.cache.GetNote(key) : std::nullopt;
    const Digest hash = note ? Load<Digest>(note->data()) : Sha256Of(*Slice(file.shared_from_this(), extent));
    if (worth_a_note && !note) input_.runtime.cache.PutNote(key, CopyOf(hash));
    hashed_[key] = hash;
    return hash;
  }

  // Throws if the folder has a Git LFS pointer in place of the shard. Such a pointer contains the shard's SHA-256.
  void RequireNoPointerTo(const ShardRecord& record) const {
    for (const FolderEntry& entry : input_.folder->Files()) {
      if (entry.size == 0 || entry.size > kKiB) continue;
      const SourcePtr file = input_.folder->Open(entry.name);
      if (ReadLfsPointer(*file).find(Hex(record.sha256)) != std::string::npos) RequireNoLfsPointer(*file);
    }
  }

  // The last resort for a shard that no file matched by hash, perhaps because all its sample chunks are damaged. If
  // exactly one unassigned file has the shard's size, takes that file, and reading it later reports the damage.
  // Otherwise throws.
  void TakeOnlyUnclaimedFile(size_t shard) {
    const ShardRecord& record = manifest_.shards[shard];
    std::deque<Candidate>& same_size = groups_[record.size].all;
    if (std::ranges::count(same_size, false, &Candidate::is_taken) != 1) {
      RequireNoPointerTo(record);
      throw Error(kAbsent, input_.file->name(),
                  fmt::format("shard {} ({} bytes, SHA-256 {}) is missing from {}, or is cut short{}", shard,
                              record.size, Hex(record.sha256), input_.folder->Describe(""),
                              unreadable_.empty() ? "" : " (" + unreadable_ + ")"),
                  FetchMissingShard());
    }
    Take(shard, *std::ranges::find(same_size, false, &Candidate::is_taken));
  }

  void Take(size_t shard, Candidate& candidate) {
    candidate.is_taken = true;
    found_[shard] = candidate.file;
  }

  const Manifest& manifest_;
  const Input& input_;
  std::map<uint64_t, std::set<Digest>> hashes_by_size_;
  // probes_[i] lists the sample chunks whose hashes identify the file of shard i.
  std::vector<std::vector<const ChunkRecord*>> probes_;
  std::map<uint64_t, Group> groups_;  // Keyed by file size.
  std::map<Key, Digest> hashed_;
  std::vector<std::optional<ShardFile>> found_;
  std::string unreadable_;
};

}  // namespace

std::vector<std::optional<ShardFile>> FindShards(const Manifest& manifest, const Input& input) {
  return Search(manifest, input).Run();
}

}  // namespace tensormount::sbgli1
