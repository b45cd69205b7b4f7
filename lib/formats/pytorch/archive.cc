#include "formats/pytorch/archive.h"

#include "base/text.h"
#include "source/stream.h"

namespace tensormount::pytorch {

std::optional<std::string> TopFolder(std::span<const ZipMember> members) {
  constexpr std::string_view kPickle = "data.pkl";
  std::optional<std::string> top;
  for (const ZipMember& member : members) {
    if (member.name != kPickle && !member.name.ends_with("/data.pkl")) continue;
    const std::string folder = member.name.substr(0, member.name.size() - kPickle.size());
    if (!top || folder.size() < top->size()) top = folder;
  }
  return top;
}

Archive::Archive(SourcePtr file, std::vector<ZipMember> members, Runtime& runtime)
    : file_(std::move(file)), members_(std::move(members)), runtime_(runtime) {
  const std::optional<std::string> top = TopFolder(members_);
  if (!top) throw Error(kMalformed, file_->name(), "this zip is not what torch.save writes", kFetchAgain);
  top_ = *top;
  InterpretZeroCrcs();
  by_name_.reserve(members_.size());
  for (const ZipMember& member : members_) slots_.emplace_back(&by_name_[member.name])->member = &member;
  const SourcePtr order = OpenToParse(top_ + "byteorder");
  if (order && order->Head(3).text() == "big") order_ = std::endian::big;
}

void Archive::InterpretZeroCrcs() {
  if (std::ranges::all_of(members_, [](const ZipMember& member) { return member.crc == 0; })) {
    // The file was saved with set_crc32_options(False), so it has no CRCs.
    for (ZipMember& member : members_) member.crc.reset();
    return;
  }
  const auto has_data = [&](const ZipMember& member) {
    return member.size > 0 && member.name.starts_with(top_ + "data/");
  };
  if (std::ranges::any_of(members_, has_data) &&
      std::ranges::none_of(members_, [&](const ZipMember& member) { return has_data(member) && member.crc != 0; })) {
    throw Error(kUnsupported, file_->name(), "it was saved under torch.serialization.skip_data(), and holds no weights",
                "save it again without that");
  }
}

SourcePtr Archive::OpenToParse(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : LocatedMember(file_, *found->second.member).OpenToParse(runtime_);
}

SourcePtr Archive::OpenStorage(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  Slot& slot = found->second;
  slot.is_storage = true;
  if (!slot.opened) slot.opened = LocatedMember(file_, *slot.member).Open(runtime_);
  return slot.opened;
}

std::unique_ptr<pickle::Document> Archive::Parse(const std::string& part) const {
  Cursor in(OpenToParse(top_ + part + ".pkl"));
  return std::make_unique<pickle::Document>(in);
}

Storages Archive::storages(const std::string& part) {
  const auto find = [this, folder = top_ + part + "/"](std::string_view key) {
    return OpenStorage(folder + std::string(key));
  };
  return {file_->name(), find, order_, runtime_};
}

Tensor Archive::Rebuild(const pickle::Value& value, const std::string& name) {
  Model found;
  if (!AddIfTensor(value, name, storages(), found)) {
    throw Error(kMalformed, file_->name(), "it has no tensor for " + Quoted(name), kExportAgain);
  }
  if (!found.tensors.empty()) return std::move(found.tensors.front());
  const Skipped& skipped = found.skipped.front();
  throw Error(skipped.kind == Skipped::Kind::kLost ? kMalformed : kUnsupported, file_->name(),
              Quoted(name) + " cannot be read: " + skipped.reason, kExportAgain);
}

std::optional<Key> Archive::FingerprintOf(const pickle::Value& tensor) const {
  const pickle::Value arguments = ArgumentsOf(tensor);
  const auto slot = by_name_.find(top_ + "data/" + std::string(arguments[0][0][2].text()));
  Shape strides;
  if (slot == by_name_.end() || !AppendCounts(arguments[3], strides)) return std::nullopt;
  const ZipMember& member = *slot->second.member;
  if (!member.crc) return std::nullopt;
  return MakeKey("likeness", *member.crc, member.size, arguments[1].integer(), ShapeText(strides));
}

std::vector<ZipMember> Archive::AllButStorages() const {
  std::vector<ZipMember> others;
  for (size_t index = 0; index < members_.size(); ++index) {
    if (!slots_[index]->is_storage) others.push_back(members_[index]);
  }
  return others;
}

Check Archive::CheckOfOtherMembers() const {
  const std::vector<ZipMember> rest = AllButStorages();
  uint64_t bytes = 0;
  for (const ZipMember& member : rest) bytes += member.size;
  return {file_->name(), bytes,
          [rest, file = file_, runtime = runtime_.shared_from_this()](const ReadOptions& options) {
            for (const ZipMember& member : rest)
              Stream(*LocatedMember(file, member).Open(*runtime), options, [](ByteSpan) {});
          }};
}

}  // namespace tensormount::pytorch
