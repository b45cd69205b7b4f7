// Reads the earliest format of torch.save, a tar. The member "storages" has the raw data, "tensors" describes each
// tensor as a view of a storage, and "pickle" is the saved object, which refers to tensors by id.
#include <map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/pytorch/flatten.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"
#include "source/tar.h"

namespace tensormount {
namespace {

class TarLayout {
 public:
  explicit TarLayout(const Input& input)
      : input_(input),
        context_{input.file->name(), [](std::string_view) { return nullptr; }, std::endian::little, input.runtime} {
    const TarListing listing = ListTar(input.file);
    RequireOnlyTarPadding(input.file, listing.end);
    for (const TarMember& member : listing.members)
      members_[Path(member.name).filename()] = Slice(input.file, member.data);
  }

  Model Read() {
    ReadStorages(Open("storages"));
    ReadViews(Open("tensors"));
    Cursor in = Open("pickle");
    Model model{.format = "pytorch"};
    pytorch::Flatten(pickle::Document(in), "", input_.Stem(), context_, model,
                     [&](const pickle::Value& value, const std::string& name) {
                       const auto view =
                           value.Is(pickle::Value::Kind::kPersistent) ? views_.find(IdOf(value[0])) : views_.end();
                       if (view != views_.end())
                         model.tensors.push_back(view->second.first.Of(view->second.second, name, context_));
                       return view != views_.end();
                     });
    return model;
  }

 private:
  struct Storage {
    SourcePtr data;
    const DType* dtype = nullptr;
  };
  static constexpr uint64_t kStepsOfARecord = 100;

  // Returns the id of a tensor or storage. Ids are numbers, but the tar's "pickle" member stores them as text.
  static int64_t IdOf(const pickle::Value& value) {
    return value.Is(pickle::Value::Kind::kInt) ? value.integer()
                                               : static_cast<int64_t>(ParseWhole(value.text()).value_or(kMaxSize));
  }

  Cursor Open(const std::string& name) const {
    if (members_.contains(name)) return Cursor(members_.at(name));
    throw Error(kMalformed, input_.file->name(), "its member " + Quoted(name) + " is missing", kFetchAgain);
  }

  uint64_t ReadCount(Cursor& in) const {
    const auto count = static_cast<uint64_t>(pickle::Document(in, kStepsOfARecord).root().integer());
    RequireAtMost(count, kMaxTensors, "tensors", input_.file->name());
    return count;
  }

  const Storage& StorageOf(const pickle::Value& id, const Cursor& in) const {
    if (!storages_.contains(IdOf(id))) in.Fail("it refers to a storage that it does not have");
    return storages_.at(IdOf(id));
  }

  // Reads the tar's "storages" member. Each storage is a pickled (id, device, class), an element count and the
  // elements. After them comes a list of storages that are slices of others, each as (id, parent id, offset, count).
  void ReadStorages(Cursor in) {
    for (uint64_t left = ReadCount(in); left > 0; --left) {
      const pickle::Document record(in, kStepsOfARecord);
      const DType* dtype = pytorch::TypeOf(record.root()[2]);
      if (dtype == nullptr)
        in.FailAt(in.offset(), "the type " + Quoted(record.root()[2].text()) + " is unknown", kExportAgain,
                  kUnsupported);
      const uint64_t size = Multiply(in.Read<uint64_t>("a storage"), dtype->block_bytes).value_or(kMaxSize);
      storages_[IdOf(record.root()[0])] = {Slice(in.source(), in.Skip(size, "a storage")), dtype};
    }
    const pickle::Document parts(in);
    RequireAtMost(parts.root().size(), kMaxTensors, "tensors", input_.file->name());
    const std::map<int64_t, Storage> wholes = storages_;
    for (size_t index = 0; index < parts.root().size(); ++index) {
      const pickle::Value part = parts.root()[index];
      if (!wholes.contains(IdOf(part[1]))) in.Fail("it refers to a storage that it does not have");
      const Storage& whole = wholes.at(IdOf(part[1]));
      const auto bytes = [&](size_t at) {
        return Multiply(part[at].integer(), whole.dtype->block_bytes).value_or(kMaxSize);
      };
      storages_[IdOf(part[0])] = {Slice(whole.data, {bytes(2), bytes(3)}), whole.dtype};
    }
  }

  // Each tensor is a pickled (id, storage, class), then its rank, sizes, strides and offset.
  void ReadViews(Cursor in) {
    constexpr std::string_view kWhat = "a tensor's record";
    for (uint64_t left = ReadCount(in); left > 0; --left) {
      const pickle::Document record(in, kStepsOfARecord);
      const auto rank = static_cast<uint32_t>(in.Read<uint64_t>(kWhat));  // The upper 32 bits may be garbage.
      RequireAtMost(rank, kMaxDimensions, "dimensions", input_.file->name());
      pytorch::View view{.shape = Shape(rank), .strides = Strides(rank)};
      for (uint64_t& size : view.shape) size = in.Read<uint64_t>(kWhat);
      for (uint64_t& stride : view.strides) stride = in.Read<uint64_t>(kWhat);
      view.offset = in.Read<uint64_t>(kWhat);
      if (record.root()[1].Is(pickle::Value::Kind::kNone)) continue;  // The tensor has no storage.
      const Storage& storage = StorageOf(record.root()[1], in);
      view.dtype = storage.dtype;
      views_[IdOf(record.root()[0])] = {std::move(view), storage.data};
    }
  }

  const Input& input_;
  const pytorch::Storages context_;
  std::map<std::string, SourcePtr> members_;
  std::map<int64_t, Storage> storages_;
  std::map<int64_t, std::pair<pytorch::View, SourcePtr>> views_;
};

// The tar's first member is named sys_info. A pax extended header (type 'x') may precede it.
bool RecogniseTarLayout(const Probe& probe) {
  constexpr std::string_view kFirst("sys_info\0", 9);
  return StartsLikeTar(probe.head) && (probe.HasAt(0, kFirst) || (probe.head[156] == 'x' && probe.HasAt(1024, kFirst)));
}

Model ReadTarLayout(const Input& input) { return TarLayout(input).Read(); }

}  // namespace

const Format kPyTorchTar = {.recognise = RecogniseTarLayout, .read = ReadTarLayout};

}  // namespace tensormount
