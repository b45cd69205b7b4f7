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

// The check that bytes pass before they are served, weakest first.
enum class Integrity { kNone, kFletcher32, kCrc32, kXxh3, kSha256 };
std::string_view NameOf(Integrity integrity);

struct ReadOptions {
  std::stop_token stop;       // Ends the read with Cancelled.
  bool bypass_cache = false;  // Blocks neither come from the disk cache nor go there.
  bool is_random = false;     // Access is random, so the reader may not want the rest of a block.
  bool is_salvage = false;    // The caller is salvaging damaged data, so a bad sector need not be retried.
  // If set, damage is reported here with the number of bytes lost, and the lost bytes read as zeros.
  std::function<void(const Error&, uint64_t)> on_damage;

  // These options without `on_damage`. Use them for reads whose result will be cached or checked, which must never
  // contain zeros in place of damaged bytes.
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
  // Equal only for equal bytes, in this process or any other.
  virtual Key identity() const = 0;
  // Changes when the bytes do. Unlike the identity, it is stable across reboots, and is the same on every machine that
  // sees this file.
  virtual Key version() const { return identity(); }
  virtual Integrity integrity() const { return Integrity::kNone; }

  // Whether this is a remote file whose server sends no ETag or Last-Modified, so a change would go unnoticed.
  virtual bool may_change_unseen() const { return false; }

  // The attributes of a local file. Any other source has the defaults.
  virtual Attributes attributes() const { return {}; }
  // The absolute path of a local file, or empty. name() is only for messages.
  virtual Path disk_path() const { return {}; }

  // Appends all of `extent` to `out` as shared pieces, or throws.
  void Read(Extent extent, Pieces& out, const ReadOptions& options = {}) const;
  // The same in one piece, copying only if it has to.
  Bytes Read(Extent extent, const ReadOptions& options = {}) const;
  // The same into the caller's memory, with no extra copy where possible. After a failure `into` is undefined.
  void ReadInto(uint64_t offset, MutableByteSpan into, const ReadOptions& options = {}) const;
  // Up to `size` bytes from the start.
  Bytes Head(uint64_t size) const { return Read({0, std::min(size, size_)}); }

  // A hint that `extent` will be read soon.
  void Prefetch(Extent extent) const;
  // Visits the cached blocks that a read of `extent`, which must lie within the source, would use.
  virtual void VisitBlocks(Extent /*extent*/, const BlockVisitor& /*visit*/) const {}
  // If this source only rearranges other sources, visits the ranges that `extent` comes from. Otherwise visits itself.
  virtual void VisitBacking(Extent extent, const BackingVisitor& visit) const { visit(*this, extent); }
  // Maps `extent` if it is a plain range of a local file. Hold the mapping briefly: see File::Map.
  virtual std::optional<Bytes> Map(Extent /*extent*/) const { return std::nullopt; }

 protected:
  explicit Source(uint64_t size) : size_(size) {}
  // `extent` is within the source and not empty.
  virtual void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const = 0;
  // Implements ReadInto. The range is within the source and not empty, and an override is never called with `on_damage`
  // set. The default copies the pieces from Read.
  virtual void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const;

 private:
  void RequireReadable(Extent extent, const ReadOptions& options) const;

  const uint64_t size_;
};

using SourcePtr = std::shared_ptr<const Source>;

// The base class of a source that is computed from one input, and has that input's name and integrity.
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
