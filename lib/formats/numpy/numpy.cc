// Reads NumPy's .npy and .npz files. A .npy has a header and then the elements. A .npz is a zip of .npy files.
#include <fmt/core.h>

#include <unordered_map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/marian/marian.h"
#include "formats/numpy/array.h"
#include "formats/numpy/npy_header.h"
#include "formats/pytorch/flatten.h"
#include "formats/unread_bytes.h"
#include "source/bomb_guard.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using npy::Header;
using npy::kMagic;
using npy::ReadHeader;

bool HoldsObjects(const Header& header) { return Trimmed(header.descr, "<>|=48") == "O"; }

// Reads a pickled object array, which is how numpy.save stores a dictionary of arrays. Returns where the pickle ends.
uint64_t AddObjects(const std::string& prefix, const std::string& name, const Header& header, const SourcePtr& file,
                    Runtime& runtime, Model& model) {
  Cursor in(file, header.size);
  const pickle::Document tree(in);
  const size_t before = model.tensors.size() + model.skipped.size();
  const auto no_storage = [](std::string_view) { return nullptr; };
  pytorch::Flatten(tree, prefix, name, {file->name(), no_storage, std::endian::little, runtime}, model);
  if (model.tensors.size() + model.skipped.size() == before)
    model.skipped.push_back({name, "it holds Python objects, and no arrays", Skipped::Kind::kOtherData});
  return in.offset();
}

// Returns nullopt if the array's type is not a tensor type.
std::optional<Tensor> ArrayOf(const std::string& name, const Header& header, const SourcePtr& file,
                              const std::string& where, Runtime& runtime) {
  const DType* dtype = npy::TypeOf(header.descr);
  if (dtype == nullptr) return std::nullopt;
  const CheckedSize size = dtype->BytesFor(header.shape);
  if (!size || !Extent{header.size, *size}.FitsIn(file->size())) {
    throw FormatError(where, file->size(), "the file ends inside the data of " + Quoted(name), kFetchAgain);
  }
  return Tensor{name, dtype, header.shape,
                npy::InCOrder(Slice(file, {header.size, *size}), *dtype, header.descr.starts_with('>'), header.shape,
                              header.fortran_order ? ColumnMajorStrides(header.shape) : Strides(), runtime)};
}

// Adds `array` to `model`. In Marian's .npz training checkpoints, one or two arrays hold text and become metadata.
// Unlike a tensor, such an array is decompressed immediately. Only kMaxTexts arrays are treated as text, so that a file
// cannot force the decompression of thousands.
void AddArray(Tensor array, Model& model) try {
  constexpr size_t kMaxTexts = 4;
  const bool may_be_text = array.name.starts_with(marian::kSpecialPrefix) && model.metadata.size() < kMaxTexts;
  if (may_be_text) {
    marian::AddItem(array, model);
  } else {
    model.tensors.push_back(std::move(array));
  }
} catch (const Error& damage) {
  damage.RethrowUnless(kCorrupt);
  model.skipped.push_back({array.name, damage.what(), Skipped::Kind::kLost});
}

bool RecogniseNpy(const Probe& probe) { return probe.head.starts_with(kMagic); }

// Adds every array in a .npy file. There may be several, since repeated numpy.save calls on one open file append them.
// Returns where the last array ends, if that is known.
CheckedSize AddArraysInTurn(const Input& input, Model& model) {
  uint64_t start = 0;
  for (size_t number = 0;; ++number) {
    const SourcePtr rest = Slice(input.file, {start, input.file->size() - start});
    if (rest->Head(kMagic.size()).text() != kMagic) return start;
    RequireWithinLimits(model, input.file->name());
    const std::string name = number == 0 ? input.Stem() : fmt::format("{}.{}", input.Stem(), number);
    const Header header = ReadHeader([&](size_t size) { return rest->Head(size); }, rest->name());
    if (HoldsObjects(header)) {
      start += AddObjects(number == 0 ? "" : name, name, header, rest, input.runtime, model);
      continue;
    }
    if (std::optional<Tensor> array = ArrayOf(name, header, rest, rest->name(), input.runtime)) {
      AddArray(*std::move(array), model);
    } else {
      model.skipped.push_back(npy::Unservable(name, header.descr));
    }
    const CheckedSize size = Add(header.size, Multiply(Product(header.shape), npy::ItemSizeOf(header.descr)));
    if (!size) return std::nullopt;
    if (*size > rest->size())
      throw FormatError(rest->name(), input.file->size(), "the file ends inside the data of " + Quoted(name),
                        kFetchAgain);
    start += *size;
  }
}

Model ReadNpyHeaders(const Input& input) {
  Model model{.format = "numpy"};
  AddArraysInTurn(input, model);
  return model;
}

Model ReadNpy(const Input& input) {
  Model model{.format = "numpy"};
  if (const CheckedSize end = AddArraysInTurn(input, model)) NoteTrailing(input.file, *end, model);
  return model;
}

// Recognises a zip of .npy files. A zip that also holds a model file may just be a zipped folder. Such a zip is
// accepted only if it is named *.npz, or if its first member is a .npy file and the zip is not named *.zip.
bool RecogniseNpz(const SourcePtr& archive, std::span<const ZipMember> members) {
  const bool is_surely_one =
      archive->name().ends_with(".npz") ||
      (!members.empty() && members.front().name.ends_with(".npy") && !archive->name().ends_with(".zip"));
  if (!is_surely_one && std::ranges::any_of(members, IsNamedLikeModelFile, &ZipMember::name)) return false;
  const auto has_extension = [](const ZipMember& member) { return member.name.ends_with(".npy"); };
  const auto has_magic = [&](const ZipMember& member) {
    return UnlessDamaged([&] { return LocatedMember(archive, member).Peek(kMagic.size()).text() == kMagic; })
        .value_or(false);
  };
  return members.empty() || std::ranges::any_of(members, has_extension) ||
         std::ranges::any_of(members.first(std::min<size_t>(members.size(), 16)), has_magic);
}

std::string_view KeyOf(const ZipMember& member) {
  return std::string_view(member.name).substr(0, member.name.size() - (member.name.ends_with(".npy") ? 4 : 0));
}

// Adds the array in one zip member to `model`. Returns false if the member should also be shown as a file, in the
// mount's files/ directory.
// The .npy header is read without checking the member's CRC, so that mounting need not inflate the data. The CRC is
// checked when the data is read, and covers the header too.
bool AddMember(const Input& input, const ZipMember& member, Model& model) {
  const std::string name(KeyOf(member));
  try {
    const LocatedMember located(input.file, member, 256);
    if (!located.Peek(kMagic.size()).text().starts_with(kMagic)) {
      if (name != member.name) model.skipped.push_back({name, "it is not a .npy file"});
      return false;
    }
    const std::string where = JoinPath(input.file->name(), member.name);
    const Header header = ReadHeader([&](size_t size) { return located.Peek(size); }, where);
    if (HoldsObjects(header)) {
      AddObjects(name, name, header, located.OpenToParse(input.runtime), input.runtime, model);
      return false;
    }
    // The first read inflates the whole member, which could be a decompression bomb. So a large member is trusted only
    // if the shape in its header is large enough to explain its size.
    const bool is_mostly_array =
        Product(header.shape).value_or(kMaxSize) >= member.size / (2 * dtypes::kC128.block_bytes);
    const SourcePtr file = is_mostly_array ? located.Open(input.runtime) : located.OpenToParse(input.runtime);
    if (Product(header.shape) == 0) file->Head(1);  // Check an empty array's CRC now, since nothing will read it later.
    std::optional<Tensor> array = ArrayOf(name, header, file, where, input.runtime);
    if (!array) {
      model.skipped.push_back(npy::Unservable(name, header.descr));
      return false;
    }
    const bool goes_on = header.size + array->data->size() < member.size;
    if (goes_on) model.skipped.push_back({member.name, "it goes on after its array", Skipped::Kind::kStray});
    model.tensors.push_back(*std::move(array));
    return !goes_on;
  } catch (const Error& failure) {
    failure.RethrowUnless(kBadContent);
    if (failure.kind() == kUnsupported && IsBombLike(member.size, member.stored_size)) throw;
    model.skipped.push_back(
        {name, input.runtime.Explain(failure), failure.Is(kDamage) ? Skipped::Kind::kLost : Skipped::Kind::kWeight});
    return failure.Is(kDamage);
  }
}

// When several zip members have the same array name, keeps only the one that numpy.load would use. For the array x,
// that is the last member named "x", or if there is none, the last named "x.npy".
void DropReplaced(std::vector<ZipMember>& members, Model& model) {
  std::vector<std::pair<size_t, size_t>> by_hash;
  for (const ZipMember& member : members)
    by_hash.emplace_back(std::hash<std::string_view>()(KeyOf(member)), by_hash.size());
  std::ranges::sort(by_hash);
  std::unordered_map<std::string_view, size_t> winners;
  std::vector<bool> is_replaced(members.size());
  for (size_t at = 0; at < by_hash.size(); ++at) {
    const auto [hash, index] = by_hash[at];
    const bool is_alone =
        (at == 0 || by_hash[at - 1].first != hash) && (at + 1 == by_hash.size() || by_hash[at + 1].first != hash);
    if (is_alone) continue;
    const auto [winner, is_first] = winners.try_emplace(KeyOf(members[index]), index);
    if (is_first) continue;
    const bool replaces = members[index].name.size() <= members[winner->second].name.size();
    is_replaced[replaces ? winner->second : index] = true;
    if (replaces) winner->second = index;
  }
  std::erase_if(members, [&](const ZipMember& member) {
    if (!is_replaced[&member - members.data()]) return false;
    model.skipped.push_back({member.name, "another member of that name replaces it", Skipped::Kind::kStray});
    return true;
  });
}

Model ReadNpz(const Input& input, std::vector<ZipMember>& members) {
  constexpr size_t kBatch = 1024;
  RequireAtMost(members.size(), kMaxTensors, "arrays", input.file->name());
  Model model{.format = "numpy"};
  DropReplaced(members, model);
  model.tensors.reserve(members.size());
  std::vector<ZipMember> others;
  ParallelInOrder(DivideUp(members.size(), kBatch), input.runtime.threads, [&](size_t number) -> OrderedStep {
    const auto batch = std::make_shared<std::pair<Model, std::vector<ZipMember>>>();
    for (size_t index = number * kBatch; index < std::min(members.size(), (number + 1) * kBatch); ++index) {
      if (!AddMember(input, members[index], batch->first)) batch->second.push_back(members[index]);
    }
    return [&, batch] {
      for (Tensor& array : batch->first.tensors) AddArray(std::move(array), model);
      std::ranges::move(batch->first.metadata, std::back_inserter(model.metadata));
      std::ranges::move(batch->first.skipped, std::back_inserter(model.skipped));
      std::ranges::move(batch->second, std::back_inserter(others));
      RequireWithinLimits(model, input.file->name());
    };
  });
  members = std::move(others);
  const auto is_lost = [](const Skipped& one) { return Violates(one, Need::kNothingLost); };
  if (model.tensors.empty() && !model.skipped.empty() && std::ranges::all_of(model.skipped, is_lost)) {
    throw Error(kMalformed, input.file->name(), "none of its arrays can be read", model.skipped.front().reason);
  }
  return model;
}

}  // namespace

constexpr UsualName kNpyNames[] = {{"*.npy", Rank::kSideFile}};
const Format kNpy = {.recognise = RecogniseNpy,
                     .read = ReadNpy,
                     .read_header = ReadNpyHeaders,
                     .rank = Rank::kSideFile,
                     .names = kNpyNames};
const ArchiveFormat kNpz = {RecogniseNpz, ReadNpz};

}  // namespace tensormount
