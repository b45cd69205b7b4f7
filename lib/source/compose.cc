#include "source/compose.h"

#include "base/once.h"

namespace tensormount {
namespace {

class LiteralSource final : public Source {
 public:
  LiteralSource(Bytes bytes, std::string name)
      : Source(bytes.size()), bytes_(std::move(bytes)), name_(std::move(name)) {}
  std::string name() const override { return name_; }
  Key identity() const override { return MakeKey("literal", Sha256::Of(bytes_.span())); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions&) const override { out.push_back(bytes_.Part(extent)); }

  Bytes bytes_;
  std::string name_;
};

class ZeroSource final : public Source {
 public:
  explicit ZeroSource(uint64_t size) : Source(size) {}
  std::string name() const override { return "(padding)"; }
  Key identity() const override { return MakeKey("zeros", size()); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions&) const override {
    out.emplace_back(std::string(extent.size, '\0'));
  }
};

class SliceSource final : public Filter<> {
 public:
  SliceSource(SourcePtr input, Extent extent) : Filter(std::move(input), extent.size), start_(extent.offset) {}
  Key identity() const override { return MakeKey("slice", input().identity(), start_, size()); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override {
    input().VisitBlocks(Moved(extent), visit);
  }
  void VisitBacking(Extent extent, const BackingVisitor& visit) const override {
    input().VisitBacking(Moved(extent), visit);
  }
  std::optional<Bytes> Map(Extent extent) const override { return input().Map(Moved(extent)); }

 private:
  Extent Moved(Extent extent) const { return {start_ + extent.offset, extent.size}; }
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    input().Read(Moved(extent), out, options);
  }
  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const override {
    input().ReadInto(start_ + offset, into, options);
  }

  uint64_t start_;
};

class NamedSource final : public Filter<> {
 public:
  struct Label {
    std::string name;
    Attributes attributes;
    std::string disk_path;
    bool hides_backing = false;
  };

  NamedSource(const SourcePtr& bytes, Label label) : Filter(bytes, bytes->size()), label_(std::move(label)) {}

  std::string name() const override { return label_.name; }
  Attributes attributes() const override { return label_.attributes; }
  Path disk_path() const override { return label_.disk_path; }
  Key identity() const override { return input().identity(); }
  Key version() const override { return input().version(); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { input().VisitBlocks(extent, visit); }
  void VisitBacking(Extent extent, const BackingVisitor& visit) const override {
    if (label_.hides_backing) {
      visit(*this, extent);
    } else {
      input().VisitBacking(extent, visit);
    }
  }
  std::optional<Bytes> Map(Extent extent) const override { return input().Map(extent); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    input().Read(extent, out, options);
  }

  Label label_;
};

class DeferredSource final : public Source {
 public:
  DeferredSource(uint64_t size, std::string name, std::function<SourcePtr()> open)
      : Source(size), name_(std::move(name)), open_(std::move(open)) {}

  std::string name() const override { return name_; }
  Key identity() const override { return file().identity(); }
  Integrity integrity() const override { return file().integrity(); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { file().VisitBlocks(extent, visit); }

 private:
  const Source& file() const {
    return *file_.Get([&] {
      SourcePtr file = open_();
      if (file->size() != size()) throw Error(kTemporary, name_, "it has changed since it was listed", "open it again");
      return file;
    });
  }
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    file().Read(extent, out, options);
  }

  std::string name_;
  std::function<SourcePtr()> open_;
  Once<SourcePtr> file_;
};

class ConcatSource final : public Source {
 public:
  ConcatSource(std::vector<SourcePtr> parts, std::vector<uint64_t> ends)
      : Source(ends.back()), parts_(std::move(parts)), ends_(std::move(ends)) {}

  std::string name() const override { return parts_.back()->name(); }
  Key identity() const override {
    KeyBuilder key;
    key.Add("concat");
    for (const SourcePtr& part : parts_) key.Add(part->identity());
    return key.Finish();
  }
  Integrity integrity() const override { return std::ranges::min(parts_, {}, &Source::integrity)->integrity(); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override {
    ForEachPart(extent, [&](const Source& part, Extent within) { part.VisitBlocks(within, visit); });
  }
  void VisitBacking(Extent extent, const BackingVisitor& visit) const override {
    ForEachPart(extent, [&](const Source& part, Extent within) { part.VisitBacking(within, visit); });
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    ForEachPart(extent, [&](const Source& part, Extent within) { part.Read(within, out, options); });
  }
  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const override {
    ForEachPart({offset, into.size()}, [&](const Source& part, Extent within) {
      part.ReadInto(within.offset, into.first(within.size), options);
      into = into.subspan(within.size);
    });
  }

  void ForEachPart(Extent extent, const std::function<void(const Source&, Extent)>& visit) const {
    size_t index = std::ranges::upper_bound(ends_, extent.offset) - ends_.begin();
    for (uint64_t offset = extent.offset; offset < extent.end(); offset = ends_[index++]) {
      const uint64_t start = ends_[index] - parts_[index]->size();
      visit(*parts_[index], {offset - start, std::min(extent.end(), ends_[index]) - offset});
    }
  }

  std::vector<SourcePtr> parts_;
  std::vector<uint64_t> ends_;
};

class ComparedSource final : public Filter<> {
 public:
  ComparedSource(const SourcePtr& input, std::vector<SourcePtr> copies, std::function<Error(const Source&)> mismatch)
      : Filter(input, input->size()), copies_(std::move(copies)), mismatch_(std::move(mismatch)) {}

  // This key differs from the input's key. If they were equal, a cached block that was computed from the input alone
  // could be served without the comparison.
  Key identity() const override {
    KeyBuilder key;
    key.Add("compared").Add(input().identity());
    for (const SourcePtr& copy : copies_) key.Add(copy->identity());
    return key.Finish();
  }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override {
    input().VisitBlocks(extent, visit);
    for (const SourcePtr& copy : copies_) copy->VisitBlocks(extent, visit);
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    const ReadOptions strict = options.WithoutDamageHandler();
    const Bytes bytes = input().Read(extent, strict);
    for (const SourcePtr& copy : copies_) {
      if (copy->Read(extent, strict).text() != bytes.text()) throw mismatch_(*copy);
    }
    out.push_back(bytes);
  }

  std::vector<SourcePtr> copies_;
  std::function<Error(const Source&)> mismatch_;
};

class ConvertedSource final : public Filter<> {
 public:
  ConvertedSource(SourcePtr input, uint64_t size, Conversion conversion)
      : Filter(std::move(input), size), conversion_(std::move(conversion)) {}
  Key identity() const override { return MakeKey("convert", conversion_.name, input().identity()); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override {
    input().VisitBlocks(InputOf(extent), visit);
  }
  void VisitBacking(Extent extent, const BackingVisitor& visit) const override {
    input().VisitBacking(InputOf(extent), visit);
  }

 private:
  Extent InputOf(Extent extent) const {
    const uint64_t first = extent.offset / conversion_.out_size;
    return {first * conversion_.in_size, (DivideUp(extent.end(), conversion_.out_size) - first) * conversion_.in_size};
  }

  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    const Bytes in = input().Read(InputOf(extent), options);
    const size_t units = in.size() / conversion_.in_size;
    Buffer converted(units * conversion_.out_size);
    conversion_.apply(in.data(), units, converted.data());
    out.push_back(std::move(converted).Share().Part({extent.offset % conversion_.out_size, extent.size}));
  }

  Conversion conversion_;
};

uint64_t RequireSize(CheckedSize size, const Source& source) {
  if (!size) throw Error(kMalformed, source.name(), "it describes more bytes than a file can hold", kExportAgain);
  return *size;
}

}  // namespace

SourcePtr Literal(Bytes bytes, std::string name) {
  return std::make_shared<LiteralSource>(std::move(bytes), std::move(name));
}

SourcePtr Zeros(uint64_t size) { return std::make_shared<ZeroSource>(size); }

SourcePtr Slice(SourcePtr input, Extent extent) {
  if (!extent.FitsIn(input->size())) {
    throw FormatError(input->name(), input->size(), "the file ends too early", kFetchAgain);
  }
  if (extent.size == input->size()) return input;
  return std::make_shared<SliceSource>(std::move(input), extent);
}

SourcePtr AsFile(const SourcePtr& input, std::string name, Attributes attributes) {
  return std::make_shared<NamedSource>(input, NamedSource::Label{.name = std::move(name), .attributes = attributes});
}

SourcePtr AsOpaqueFile(const SourcePtr& input, std::string name, Attributes attributes, const Path& disk_path) {
  return std::make_shared<NamedSource>(
      input, NamedSource::Label{
                 .name = std::move(name), .attributes = attributes, .disk_path = disk_path, .hides_backing = true});
}

SourcePtr Deferred(uint64_t size, std::string name, std::function<SourcePtr()> open) {
  return std::make_shared<DeferredSource>(size, std::move(name), std::move(open));
}

SourcePtr Concat(std::vector<SourcePtr> parts) {
  std::erase_if(parts, [](const SourcePtr& part) { return part->size() == 0; });
  if (parts.size() <= 1) return parts.empty() ? Zeros(0) : parts.front();
  std::vector<uint64_t> ends;
  ends.reserve(parts.size());
  for (const SourcePtr& part : parts) {
    ends.push_back(RequireSize(Add(ends.empty() ? 0 : ends.back(), part->size()), *part));
  }
  return std::make_shared<ConcatSource>(std::move(parts), std::move(ends));
}

SourcePtr Compared(SourcePtr input, std::vector<SourcePtr> copies, std::function<Error(const Source&)> mismatch) {
  if (copies.empty()) return input;
  return std::make_shared<ComparedSource>(input, std::move(copies), std::move(mismatch));
}

SourcePtr Convert(SourcePtr input, Conversion conversion) {
  const uint64_t size = RequireSize(Multiply(input->size() / conversion.in_size, conversion.out_size), *input);
  return std::make_shared<ConvertedSource>(std::move(input), size, std::move(conversion));
}

}  // namespace tensormount
