// torch.save's two layouts: a zip of a pickle and its storages, and before 1.6 the same things end to end.
#include <map>
#include <memory_resource>
#include <unordered_map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/pytorch/flatten.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using namespace std::string_view_literals;

// Everything is in one folder of any name, and re-zipping may have added more above it or none.
std::optional<std::string> TopFolder(std::span<const ZipMember> members) {
  std::optional<std::string> top;
  for (const ZipMember& member : members) {
    if (member.name != "data.pkl" && !member.name.ends_with("/data.pkl")) continue;
    const std::string folder = member.name.substr(0, member.name.size() - "data.pkl"sv.size());
    if (!top || folder.size() < top->size()) top = folder;
  }
  return top;
}

bool RecognisePyTorch(const SourcePtr& /*archive*/, std::span<const ZipMember> members) {
  return TopFolder(members).has_value();
}

void InterpretZeroCrcs(const Input& input, const std::string& top, std::vector<ZipMember>& members) {
  if (std::ranges::all_of(members, [](const ZipMember& member) { return member.crc == 0; })) {
    for (ZipMember& member : members) member.crc.reset();  // set_crc32_options(False)
    return;
  }
  const auto has_data = [&](const ZipMember& member) {
    return member.size > 0 && member.name.starts_with(top + "data/");
  };
  if (std::ranges::any_of(members, has_data) &&
      std::ranges::none_of(members, [&](const ZipMember& member) { return has_data(member) && member.crc != 0; })) {
    throw Error(kUnsupported, input.file->name(),
                "it was saved under torch.serialization.skip_data(), and holds no weights",
                "save it again without that");
  }
}

// Of several members with one name, the last counts.
class NamedMembers {
 public:
  NamedMembers(const Input& input, std::span<const ZipMember> members) : input_(input), members_(members) {
    by_name_.reserve(members.size());
    for (const ZipMember& member : members) slots_.emplace_back(&by_name_[member.name])->member = &member;
  }

  // These two return null if there is no such member.
  SourcePtr OpenToParse(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : OpenMemberToParse(input_.file, *found->second.member, input_.runtime);
  }

  SourcePtr OpenStorage(const std::string& name) {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return nullptr;
    Slot& slot = found->second;
    slot.is_storage = true;
    if (!slot.opened) slot.opened = OpenMember(input_.file, *slot.member, input_.runtime);
    return slot.opened;
  }

  std::vector<ZipMember> AllButStorages() const {
    std::vector<ZipMember> others;
    for (size_t index = 0; index < members_.size(); ++index) {
      if (!slots_[index]->is_storage) others.push_back(members_[index]);
    }
    return others;
  }

 private:
  struct Slot {
    const ZipMember* member = nullptr;
    bool is_storage = false;
    SourcePtr opened;  // Tensors that share a storage share its check.
  };

  const Input& input_;
  std::span<const ZipMember> members_;
  std::pmr::monotonic_buffer_resource arena_;  // A million small blocks would slow every later allocation.
  std::pmr::unordered_map<std::string_view, Slot> by_name_{&arena_};
  std::vector<Slot*> slots_;  // By position.
};

Model ReadPyTorch(const Input& input, std::vector<ZipMember>& members) {
  const std::string top = TopFolder(members).value();
  InterpretZeroCrcs(input, top, members);
  NamedMembers named(input, members);
  const SourcePtr order = named.OpenToParse(top + "byteorder");
  const bool is_big_endian = order && order->Head(3).text() == "big";

  Model model{.format = "pytorch"};
  // TorchScript keeps a frozen module's weights in the second.
  for (const std::string part : {"data", "constants"}) {
    const SourcePtr file = named.OpenToParse(top + part + ".pkl");
    if (!file) continue;
    const auto find = [&](std::string_view key) { return named.OpenStorage(top + part + "/" + std::string(key)); };
    Cursor in(file);
    pytorch::Flatten(pickle::Document(in), part == "data" ? "" : part, input.Stem(),
                     {input.file->name(), find, is_big_endian ? std::endian::big : std::endian::little, input.runtime},
                     model);
  }
  members = named.AllButStorages();
  return model;
}

// The first of five pickles is one number, written in binary or, in protocol 1, in decimal.
bool RecogniseLegacy(const Probe& probe) {
  return probe.head.starts_with("L119547037146038801333356") ||
         (probe.head.starts_with('\x80') &&
          probe.head.substr(0, 24).find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") != std::string_view::npos);
}

// Each is a count of elements and then those, so a storage of unknown width hides all that follow.
std::map<std::string_view, SourcePtr> ReadLegacyStorages(Cursor& in, const pickle::Document& tree,
                                                         const pickle::Value& keys) {
  std::map<std::string_view, const DType*> types;
  for (const pickle::Value& value : tree.values()) {
    if (value.Is(pickle::Value::Kind::kPersistent) && value[0][0].text == "storage") {
      types.emplace(value[0][2].text, pytorch::TypeOfStorage(value[0][1]));
    }
  }
  std::map<std::string_view, SourcePtr> storages;
  for (size_t i = 0; i < keys.items.size(); ++i) {
    const DType* dtype = types[keys[i].text];
    if (dtype == nullptr) break;
    const std::string what = "storage " + Quoted(keys[i].text);
    const uint64_t size = Multiply(in.Read<uint64_t>(what), dtype->block_bytes).value_or(kMaxSize);
    storages[keys[i].text] = Slice(in.source(), in.Skip(size, what));
  }
  return storages;
}

Model ReadLegacy(const Input& input) {
  Cursor in(input.file);
  for (int preamble = 0; preamble < 3; ++preamble) {
    pickle::Document{in};  // The magic, a version and the system's sizes.
  }
  const pickle::Document tree(in);
  const pickle::Document keys(in);
  std::map<std::string_view, SourcePtr> storages = ReadLegacyStorages(in, tree, keys.root());
  Model model{.format = "pytorch"};
  const auto find = [&](std::string_view key) { return storages[key]; };
  pytorch::Flatten(tree, "", input.Stem(), {input.file->name(), find, std::endian::little, input.runtime}, model);
  return model;
}

}  // namespace

const ArchiveFormat kPyTorch = {RecognisePyTorch, ReadPyTorch};
const Format kLegacyPyTorch = {RecogniseLegacy, ReadLegacy};

}  // namespace tensormount
