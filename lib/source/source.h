#pragma once

// Source, the interface through which all bytes are read.

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/attributes.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "cache/key.h"

namespace tensormount {

// The kinds of checksum that a source may verify before it serves bytes, weakest first.
enum class Integrity { kNone, kFletcher32, kCrc32, kXxh3, kSha256 };
std::string_view NameOf(Integrity integrity);

struct ReadOptions {
  std::stop_token stop;       // A stop request makes the read throw Cancelled.
  bool bypass_cache = false;  // Neither reads from the disk cache nor writes to it.
  bool is_random = false;     // Access is random, so the reader may not want the rest of a block.
  // Set when the caller is salvaging damaged data. A failure such as a bad sector is then treated as permanent, and
  // need not be retried.
  bool is_salvage = false;
  // If this callback is set, damage does not throw. The callback receives the error and the number of bytes lost, and
  // the lost bytes read as zeros.
  std::function<void(const Error&, uint64_t)> on_damage;

  // Returns these options without `on_damage`. Use the result for reads whose bytes will be cached or checksummed,
  // because those must never contain zeros in place of damaged bytes.
  ReadOptions WithoutDamageHandler() const {
    return {.stop = stop, .bypass_cache = bypass_cache, .is_salvage = is_salvage || on_damage != nullptr};
  }
};

using Pieces = std::vector<Bytes>;
// Concatenates the pieces. Copies only if there are several.
Bytes Join(const Pieces& pieces);

class Source;
using BackingVisitor = std::function<void(const Source&, Extent)>;

class BlockSource;
struct Block {
  uint64_t number = 0;
  Extent extent;
};
using BlockVisitor = std::function<void(const BlockSource&, const Block&)>;

// An immutable run of bytes that any thread may read anywhere. Sources compose: a tensor in a gzipped file is
// Slice(Decompress(file)). tests/source/conformance_test.cc tests these promises for every subclass.
class Source : public std::enable_shared_from_this<Source> {
 public:
  virtual ~Source() = default;

  uint64_t size() const { return size_; }
  // The file that an error about these bytes should name.
  virtual std::string name() const = 0;
  // A cache key for the contents. Equal keys imply equal bytes, in this process or any other.
  virtual Key identity() const = 0;
  // A key that changes when the bytes do. Unlike identity(), it is stable across reboots, and is the same on every
  // machine that sees this file.
  virtual Key version() const { return identity(); }
  virtual Integrity integrity() const { return Integrity::kNone; }

  // Whether this is a remote file whose server sends no ETag or Last-Modified, so a change would go unnoticed.
  virtual bool may_change_unseen() const { return false; }

  // The attributes of a local file. Any other source has the defaults.
  virtual Attributes attributes() const { return {}; }
  // The absolute path of a local file, or empty. name() is only for messages.
  virtual Path disk_path() const { return {}; }

  // Appends the bytes of `extent` to `out`, as one or more reference-counted buffers. Throws if any byte cannot be
  // read.
  void Read(Extent extent, Pieces& out, const ReadOptions& options = {}) const;
  // Returns all of `extent` as one contiguous buffer, copying only if it has to.
  Bytes Read(Extent extent, const ReadOptions& options = {}) const;
  // Reads into the caller's memory, with no extra copy where possible. After a failure `into` is undefined.
  void ReadInto(uint64_t offset, MutableByteSpan into, const ReadOptions& options = {}) const;
  // Reads up to `size` bytes from the start.
  Bytes Head(uint64_t size) const { return Read({0, std::min(size, size_)}); }

  // A hint that `extent` will be read soon.
  void Prefetch(Extent extent) const;
  // Calls `visit` for each cacheable block that a read of `extent` would use. `extent` must lie within the source.
  virtual void VisitBlocks(Extent /*extent*/, const BlockVisitor& /*visit*/) const {}
  // Reports where the bytes of `extent` come from. A slice or a concatenation calls `visit` for each underlying source
  // and range. Any source that does more than rearrange bytes calls `visit(*this, extent)`.
  virtual void VisitBacking(Extent extent, const BackingVisitor& visit) const { visit(*this, extent); }
  // Memory-maps `extent` if it is stored unchanged in a local file. Hold the mapping only briefly, because touching it
  // after the file has been truncated raises SIGBUS.
  virtual std::optional<Bytes> Map(Extent /*extent*/) const { return std::nullopt; }

 protected:
  explicit Source(uint64_t size) : size_(size) {}
  // Implements Read. `extent` is within the source and is not empty.
  virtual void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const = 0;
  // Implements ReadInto. The range is within the source and not empty, and an override is never called with `on_damage`
  // set. The default copies the pieces from Read.
  virtual void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const;

 private:
  void RequireReadable(Extent extent, const ReadOptions& options) const;

  const uint64_t size_;
};

using SourcePtr = std::shared_ptr<const Source>;

// The parent class of sources that are computed from one input. They inherit that input's name() and integrity().
template <typename Base = Source>
class Filter : public Base {
 public:
  std::string name() const override { return input_->name(); }
  Integrity integrity() const override { return input_->integrity(); }

 protected:
  template <typename... Arguments>
  explicit Filter(SourcePtr input, Arguments&&... arguments)
      : Base(std::forward<Arguments>(arguments)...), input_(std::move(input)) {}
  const Source& input() const { return *input_; }
  const SourcePtr& shared_input() const { return input_; }

 private:
  SourcePtr input_;
};

}  // namespace tensormount
