// The layout is described at https://google.github.io/tensorstore/kvstore/ocdbt/. Tables are stored column by column.
#include "formats/orbax/ocdbt.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/protobuf.h"
#include "model/limits.h"
#include "source/compose.h"
#include "source/decoder.h"

namespace tensormount::orbax {
namespace {

using protobuf::ReadVarint;
using Column = std::vector<uint64_t>;

constexpr std::string_view kManifestMagic = "\x0c\xdb\x3a\x2a";
constexpr std::string_view kNodeMagic = "\x0c\xdb\x20\xde";
constexpr uint64_t kMaxIndexBytes = 512 * kMiB;  // The limit on the total size of the decoded nodes, keys and paths.
constexpr uint64_t kMaxIndexEntries = 4'000'000;
constexpr uint64_t kMaxIndexNodes = 100'000;

struct DataFile {
  std::string path;
  // The first `base_size` characters of `path` are the base path. The tree nodes in this file name other files relative
  // to the base path.
  size_t base_size = 0;
};

struct Entry {
  std::string key;
  // The value is at `extent` within `holder`. Usually `holder` is a data file. For a value that is stored inline in a
  // tree node, `holder` has only the value's bytes.
  SourcePtr holder;
  Extent extent;
};

Column ReadColumn(Cursor& in, uint64_t count) {
  in.RequireRoom(count, 1, "a table");
  Column column(count);
  for (uint64_t& number : column) number = ReadVarint(in);
  return column;
}

// The lengths of a list of prefix-compressed strings. For each string, `shared` is the length of the prefix that it has
// in common with the previous string, and `rest` is the length of the remainder.
struct TextLengths {
  TextLengths(Cursor& in, uint64_t count)
      : shared(ReadColumn(in, count - std::min<uint64_t>(count, 1))), rest(ReadColumn(in, count)) {
    shared.insert(shared.begin(), 0);
  }

  Column shared;
  Column rest;
};

class IndexReader {
 public:
  IndexReader(Files& files, const Runtime& runtime)
      : files_(files), verify_(runtime.verify), manifest_(files.Open(kOcdbtManifest)) {}

  // Returns the entries sorted by key.
  std::vector<Entry> Read() && {
    Cursor in(ReadBody(manifest_, {0, manifest_->size()}, kManifestMagic, "the manifest"));
    SkipConfiguration(in);
    const std::vector<DataFile> table = ReadDataFiles(in, "");
    const uint64_t versions = ReadCount(in);
    if (versions == 0) in.Fail("the manifest lists no version");
    ReadColumn(in, versions);  // Skip the generation numbers. They increase, so the last version is the latest.
    const uint8_t height = AsBytes(in.Take(versions, "the versions")).back();
    const auto latest = [&] { return ReadColumn(in, versions).back(); };
    const uint64_t file = latest();
    const Extent root{latest(), latest()};
    const uint64_t keys = latest();
    if (keys > 0) ReadNode(FileAt(table, file, in), root, height, "");
    if (entries_.size() != keys) in.Fail("the tree's number of keys differs from the manifest's", kFetchAgain);
    return std::move(entries_);
  }

 private:
  void Charge(uint64_t bytes) {
    bytes_ += std::min(bytes, kMaxSize);
    RequireAtMost(bytes_, kMaxIndexBytes, "bytes in its index", manifest_->name());
  }

  uint64_t ReadCount(Cursor& in) {
    const uint64_t count = ReadVarint(in);
    in.RequireRoom(count, 1, "a table");
    rows_ += count;
    RequireAtMost(rows_, kMaxIndexEntries, "entries in its index", manifest_->name());
    return count;
  }

  // Verifies the manifest or a tree node, and returns its decompressed body. Both kinds have the same layout: a header,
  // a body that may be compressed, and a checksum.
  SourcePtr ReadBody(const SourcePtr& file, Extent extent, std::string_view magic, const std::string& what) {
    const auto fail = [&](std::string_view cause, ErrorKind kind, std::string_view remedy = kFetchAgain) {
      throw FormatError(file->name(), extent.offset, fmt::format("{} {}", what, cause), remedy, kind);
    };
    constexpr uint64_t kSmallest = 18;
    if (extent.size < kSmallest || !extent.FitsIn(file->size())) fail("is cut short", kMalformed);
    RequireAtMost(extent.size, kMaxIndexBytes, "bytes in its index", manifest_->name());
    const Bytes stored = file->Read(extent);
    const Bytes checked = stored.Part({0, stored.size() - sizeof(uint32_t)});
    Cursor in(Literal(checked, file->name()));
    if (in.Take(magic.size(), what) != magic) fail("is not in OCDBT's format", kMalformed);
    if (in.Read<uint64_t>(what) != stored.size()) fail("does not have its recorded size", kMalformed);
    if (verify_ && Crc32c(checked.span()) != Load<uint32_t>(stored.data() + checked.size()))
      fail("fails its CRC-32C check", kCorrupt);
    const uint64_t version = ReadVarint(in);
    const uint64_t compression = ReadVarint(in);
    if (version != 0 || compression > 1)
      fail("is in a newer version of OCDBT", kUnsupported, "save the checkpoint with use_ocdbt=False");
    Charge(stored.size());
    const SourcePtr body = Literal(checked.Part({in.offset(), in.remaining()}), file->name());
    return compression == 0 ? body : Literal(DecodeAll({body, Codec::kZstd, what}), file->name());
  }

  Bytes DecodeAll(const Compressed& stream) {
    const auto decoder = Decoder::Open(stream, 0, {}, verify_, {});
    Pieces pieces;
    for (;;) {
      Buffer piece(64 * kKiB);
      const size_t size = decoder->Decode(piece.span());
      if (size == 0) return Join(pieces);
      Charge(size);
      pieces.push_back(std::move(piece).ShareFirst(size));
    }
  }

  static void SkipConfiguration(Cursor& in) {
    constexpr std::string_view kWhat = "the configuration";
    in.Skip(16, kWhat);  // Skip the database's identifier.
    if (ReadVarint(in) != 0) {
      in.FailAt(0, "it has numbered manifests, which Orbax does not write", "save the checkpoint again with Orbax",
                kUnsupported);
    }
    ReadColumn(in, 2);  // Skip the size limits for inline values and for nodes.
    in.Skip(1, kWhat);  // Skip the arity of the version tree.
    const bool has_compression_level = ReadVarint(in) != 0;
    if (has_compression_level) in.Skip(sizeof(int32_t), kWhat);
  }

  // Decodes prefix-compressed strings, and prepends `prefix` to each.
  std::vector<std::string> ReadTexts(Cursor& in, const TextLengths& lengths, const std::string& prefix) {
    std::vector<std::string> texts;
    std::string text;
    for (size_t row = 0; row < lengths.rest.size(); ++row) {
      if (lengths.shared[row] > text.size()) in.Fail("a name's shared prefix is longer than the previous name");
      text.resize(lengths.shared[row]);
      text += in.Take(lengths.rest[row], "a name");
      Charge(prefix.size() + text.size());
      texts.push_back(prefix + text);
    }
    return texts;
  }

  std::vector<DataFile> ReadDataFiles(Cursor& in, const std::string& base) {
    const uint64_t count = ReadCount(in);
    const TextLengths lengths(in, count);
    const Column base_sizes = ReadColumn(in, count);
    std::vector<DataFile> table;
    for (std::string& path : ReadTexts(in, lengths, base)) {
      const uint64_t base_size = base_sizes[table.size()];
      if (base_size > path.size() - base.size()) in.Fail("a file's base path is longer than its path");
      table.push_back({std::move(path), base.size() + base_size});
    }
    return table;
  }

  static const DataFile& FileAt(const std::vector<DataFile>& table, uint64_t number, const Cursor& in) {
    if (number >= table.size()) in.Fail("an entry refers to a file that its table does not have");
    return table[number];
  }

  // Reads a tree node and all its descendants. A child's height must be one less than its parent's, which bounds the
  // recursion.
  void ReadNode(const DataFile& file, Extent extent, uint8_t height, const std::string& key_prefix) {
    ++nodes_;
    RequireAtMost(nodes_, kMaxIndexNodes, "nodes in its index", manifest_->name());
    Cursor in(ReadBody(files_.Open(file.path), extent, kNodeMagic, "a node of the index"));
    if (in.Read<uint8_t>("a node") != height) in.Fail("a node is not at the height that its parent says", kFetchAgain);
    const std::vector<DataFile> table = ReadDataFiles(in, file.path.substr(0, file.base_size));
    const uint64_t count = ReadCount(in);
    const TextLengths lengths(in, count);
    if (height == 0) return ReadValues(in, ReadTexts(in, lengths, key_prefix), table);

    const Column common = ReadColumn(in, count);  // For each child, the length of the prefix that all its keys share.
    const std::vector<std::string> keys = ReadTexts(in, lengths, key_prefix);
    const Column files = ReadColumn(in, count);
    const Column offsets = ReadColumn(in, count);
    const Column sizes = ReadColumn(in, count);
    for (size_t row = 0; row < count; ++row) {
      if (common[row] > keys[row].size() - key_prefix.size()) in.Fail("a common prefix is longer than its key");
      ReadNode(FileAt(table, files[row], in), {offsets[row], sizes[row]}, height - 1,
               keys[row].substr(0, key_prefix.size() + common[row]));
    }
  }

  void ReadValues(Cursor& in, std::vector<std::string> keys, const std::vector<DataFile>& table) {
    const Column sizes = ReadColumn(in, keys.size());
    const Column is_outside = ReadColumn(in, keys.size());
    if (std::ranges::any_of(is_outside, [](uint64_t kind) { return kind > 1; })) in.Fail("a value is of no known kind");
    const uint64_t outside_count = std::ranges::count(is_outside, 1);
    const Column files = ReadColumn(in, outside_count);
    const Column offsets = ReadColumn(in, outside_count);
    for (size_t row = 0, outside = 0; row < keys.size(); ++row) {
      if (!entries_.empty() && keys[row] <= entries_.back().key) in.Fail("its keys are out of order", kFetchAgain);
      if (is_outside[row] == 0) {
        const Bytes value = in.source()->Read(in.Skip(sizes[row], "a value"));
        entries_.push_back({std::move(keys[row]), Literal(value, in.source()->name()), {0, value.size()}});
        continue;
      }
      entries_.push_back(
          {std::move(keys[row]), files_.Open(FileAt(table, files[outside], in).path), {offsets[outside], sizes[row]}});
      ++outside;
    }
  }

  Files& files_;
  const bool verify_;
  const SourcePtr manifest_;
  std::vector<Entry> entries_;
  uint64_t bytes_ = 0;
  uint64_t rows_ = 0;
  uint64_t nodes_ = 0;
};

}  // namespace

Store ReadOcdbt(Files& files, const Runtime& runtime) {
  const auto entries = std::make_shared<const std::vector<Entry>>(IndexReader(files, runtime).Read());
  return [entries](const std::string& key) -> SourcePtr {
    const auto entry = std::ranges::lower_bound(*entries, key, {}, &Entry::key);
    if (entry == entries->end() || entry->key != key) return nullptr;
    if (!entry->extent.FitsIn(entry->holder->size()))
      throw FormatError(entry->holder->name(), entry->holder->size(), "the file ends inside " + Quoted(key),
                        kFetchAgain);
    return Slice(entry->holder, entry->extent);
  };
}

}  // namespace tensormount::orbax
