// NumPy's .npy, a header that is a Python dictionary and then the elements; and .npz, a zip of those.
#include "formats/numpy.h"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/marian.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSpace = " \t\r\n";
constexpr uint64_t kLargestHeader = kMiB;

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
  uint64_t size = 0;
};

std::string_view Trimmed(std::string_view text, std::string_view junk = kSpace) {
  text.remove_prefix(std::min(text.find_first_not_of(junk), text.size()));
  return text.substr(0, text.find_last_not_of(junk) + 1);
}

// The parts of a bracketed Python literal, split at the commas and colons that are its own.
std::vector<std::string_view> PartsOf(std::string_view literal) {
  std::vector<std::string_view> parts;
  int depth = 0;
  char quote = 0;
  for (size_t at = 0, start = 1; at < literal.size(); ++at) {
    const char c = literal[at];
    if (quote != 0) {
      if (c == '\\') ++at;
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if (c == ')' || c == ']' || c == '}' ? --depth == 0 : depth == 1 && (c == ',' || c == ':')) {
      if (const std::string_view part = Trimmed(literal.substr(start, at - start)); !part.empty()) {
        parts.push_back(part);
      }
      start = at + 1;
    }
  }
  return parts;
}

std::optional<Header> ParseDictionary(std::string_view text) {
  const std::vector<std::string_view> parts = PartsOf(Trimmed(text));
  if (parts.size() != 6) return std::nullopt;
  std::map<std::string_view, std::string_view> fields;
  for (size_t i = 0; i < parts.size(); i += 2) fields[Trimmed(parts[i], "'\"")] = parts[i + 1];
  Header header{std::string(Trimmed(fields["descr"], "'\"")), fields["fortran_order"] == "True"};
  if (header.descr.empty() || (!header.fortran_order && fields["fortran_order"] != "False") ||
      !fields["shape"].starts_with('(') || !fields["shape"].ends_with(')')) {
    return std::nullopt;
  }
  for (std::string_view number : PartsOf(fields["shape"])) {
    number = Trimmed(number, "L");  // Python 2's long.
    const auto [end, failure] = std::from_chars(number.begin(), number.end(), header.shape.emplace_back());
    if (failure != std::errc() || end != number.end()) return std::nullopt;
  }
  return header;
}

// `peek` gives that many bytes from the start. `where` names the array's file in an error.
Header ReadHeader(const std::function<Bytes(size_t)>& peek, const std::string& where) {
  Bytes head = peek(256);
  if (head.size() < 12) throw FormatError(where, head.size(), "the file ends inside the header", kFetchAgain);
  const uint8_t version = head.data()[6];
  if (version < 1 || version > 3) {
    throw FormatError(where, 6, fmt::format(".npy version {} is unknown", version), "save it again with numpy.save");
  }
  const Extent text =
      version == 1 ? Extent{10, Load<uint16_t>(head.data() + 8)} : Extent{12, Load<uint32_t>(head.data() + 8)};
  if (text.size > kLargestHeader) throw FormatError(where, 8, "the header claims more than 1 MiB", kFetchAgain);
  if (text.end() > head.size()) head = peek(text.end());
  if (text.end() > head.size()) throw FormatError(where, head.size(), "the file ends inside the header", kFetchAgain);
  std::optional<Header> header = ParseDictionary(head.Part(text).text());
  if (!header) {
    throw FormatError(where, text.offset, "the header is not a dictionary of descr, fortran_order and shape",
                      kFetchAgain);
  }
  header->size = text.end();
  return *header;
}

std::string WhyUnservable(std::string_view type) {
  if (type.starts_with('S') || type.starts_with('U')) return "it holds strings";
  if (type.starts_with('O')) return "it holds pickled Python objects";
  if (type.starts_with('V')) return "NumPy did not record its type (it saves bfloat16 and float8 so)";
  return type.starts_with('[') ? "it holds records" : "its type " + Quoted(type) + " is not a tensor type";
}

// False if it is skipped.
bool AddArray(const std::string& name, const Header& header, const SourcePtr& file, const std::string& where,
              Runtime& runtime, Model& model) {
  const std::string_view type = Trimmed(header.descr, "<>|=");
  const DType* dtype = type == "f1" ? &dtypes::kF8E5M2 : TypeOfCode(kNumPyTypes, type);  // f1 is from ml_dtypes.
  if (dtype == nullptr) {
    model.skipped.push_back({name, WhyUnservable(type)});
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
  marian::AddItem({name, dtype, header.shape, std::move(data)}, model);  // Marian's training output is a .npz.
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
    const SourcePtr file = OpenMember(input.file, member, input.runtime);
    if (Product(header.shape) == 0) file->Head(1);  // No later read would check it.
    return AddArray(name, header, file, where, input.runtime, model);
  } catch (const CheckError& damage) {
    model.skipped.push_back({name, damage.what(), true});
  } catch (const FormatError& damage) {
    model.skipped.push_back({name, damage.what(), true});
  }
  return true;
}

Model ReadNpz(const Input& input, std::vector<ZipMember>& members) {
  Model model{.format = "numpy"};
  std::erase_if(members, [&](const ZipMember& member) { return AddMember(input, member, model); });
  if (model.tensors.empty() && !model.skipped.empty() && std::ranges::all_of(model.skipped, &Skipped::is_damage)) {
    throw Error(input.file->name(), "none of its arrays can be read", model.skipped.front().reason);
  }
  return model;
}

}  // namespace

const Format kNpy = {RecogniseNpy, ReadNpy};
const ArchiveFormat kNpz = {RecogniseNpz, ReadNpz};

}  // namespace tensormount
