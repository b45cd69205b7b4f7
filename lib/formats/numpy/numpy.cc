// NumPy's .npy, a header and then the elements; and .npz, a zip of those.
#include "formats/numpy/numpy.h"

#include "base/text.h"
#include "formats/formats.h"
#include "formats/marian/marian.h"
#include "formats/numpy/npy_header.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using npy::Header;
using npy::kMagic;
using npy::ReadHeader;

Skipped Unservable(const std::string& name, std::string_view type) {
  if (type.starts_with('S') || type.starts_with('U')) return {name, "it holds strings", Skipped::Kind::kStrings};
  if (type.starts_with('O')) return {name, "it holds pickled Python objects"};
  if (type.starts_with('V')) return {name, "NumPy did not record its type (it saves bfloat16 and float8 so)"};
  return {name, type.starts_with('[') ? "it holds records" : "its type " + Quoted(type) + " is not a tensor type"};
}

// False if it is skipped.
bool AddArray(const std::string& name, const Header& header, const SourcePtr& file, const std::string& where,
              Runtime& runtime, Model& model) {
  const std::string_view type = std::string_view(header.descr).substr(header.descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const DType* dtype = type == "f1" ? &dtypes::kF8E5M2 : TypeOfCode(kNumPyTypes, type);  // f1 is from ml_dtypes.
  if (dtype == nullptr) {
    model.skipped.push_back(Unservable(name, type));
    return false;
  }
  const CheckedSize size = dtype->BytesFor(header.shape);
  if (!size || !Extent{header.size, *size}.FitsIn(file->size())) {
    throw FormatError(where, file->size(), "the file ends inside the data of " + Quoted(name), kFetchAgain);
  }
  SourcePtr data = Slice(file, {header.size, *size});
  if (header.fortran_order) {
    data = Gather(data, dtype->block_bytes, header.shape, ColumnMajorStrides(header.shape), runtime);
  }
  if (header.descr.starts_with('>')) data = FromBigEndian(data, *dtype);
  // Marian's training output is a .npz, with an item or two of text. More could be a bomb, since they are read now.
  constexpr size_t kMostTexts = 4;
  if (model.metadata.size() < kMostTexts) {
    marian::AddItem({name, dtype, header.shape, std::move(data)}, model);
  } else {
    model.tensors.push_back({name, dtype, header.shape, std::move(data)});
  }
  return true;
}

bool RecogniseNpy(const Probe& probe) { return probe.head.starts_with(kMagic); }

Model ReadNpy(const Input& input) {
  Model model{.format = "numpy"};
  const Header header = ReadHeader([&](size_t size) { return input.file->Head(size); }, input.file->name());
  AddArray(input.Stem(), header, input.file, input.file->name(), input.runtime, model);
  return model;
}

bool RecogniseNpz(const SourcePtr& /*archive*/, std::span<const ZipMember> members) {
  return members.empty() ||
         std::ranges::any_of(members, [](const ZipMember& member) { return member.name.ends_with(".npy"); });
}

// The header is read unchecked, so that mounting need not inflate the data. The check that the data then waits for
// covers it too.
bool AddMember(const Input& input, const ZipMember& member, Model& model) {
  const auto peek = [&](size_t size) { return PeekMember(input.file, member, size); };
  const bool has_extension = member.name.ends_with(".npy");
  const std::string name = member.name.substr(0, member.name.size() - (has_extension ? 4 : 0));
  const std::string where = JoinPath(input.file->name(), member.name);
  try {
    if (peek(kMagic.size()).text() != kMagic) {
      if (has_extension) model.skipped.push_back({name, "it is not a .npy file"});
      return false;
    }
    const Header header = ReadHeader(peek, where);
    // Its first read inflates all of it, so its header must account for that.
    const bool is_mostly_array =
        Product(header.shape).value_or(kMaxSize) >= member.size / (2 * dtypes::kC128.block_bytes);
    const SourcePtr file = (is_mostly_array ? OpenMember : OpenMemberToParse)(input.file, member, input.runtime);
    if (Product(header.shape) == 0) file->Head(1);  // No later read would check it.
    return AddArray(name, header, file, where, input.runtime, model);
  } catch (const Error& damage) {
    damage.RethrowUnless({kDamaged});
    model.skipped.push_back({name, input.runtime.Explain(damage), Skipped::Kind::kLost});
  }
  return true;
}

Model ReadNpz(const Input& input, std::vector<ZipMember>& members) {
  RequireAtMost(members.size(), kMostTensors, "arrays", input.file->name());
  Model model{.format = "numpy"};
  std::erase_if(members, [&](const ZipMember& member) { return AddMember(input, member, model); });
  const auto is_lost = [](const Skipped& one) { return Breaks(one, Need::kNothingLost); };
  if (model.tensors.empty() && !model.skipped.empty() && std::ranges::all_of(model.skipped, is_lost)) {
    throw Error(kDamaged, input.file->name(), "none of its arrays can be read", model.skipped.front().reason);
  }
  return model;
}

}  // namespace

const Format kNpy = {.recognise = RecogniseNpy, .read = ReadNpy, .read_header = ReadNpy};
const ArchiveFormat kNpz = {RecogniseNpz, ReadNpz};

}  // namespace tensormount
