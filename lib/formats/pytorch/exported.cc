// Reads the .pt2 files of torch.export. A .pt2 file is a zip of raw tensor data, with JSON files that describe the
// tensors. Before PyTorch 2.9, the zip holds torch.save files instead.
#include <map>
#include <set>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/pytorch/archive.h"
#include "formats/pytorch/flatten.h"

namespace tensormount {
namespace {

constexpr TypeCode<uint64_t> kExportedTypes[] = {
    {1, &dtypes::kU8},          {2, &dtypes::kI8},      {3, &dtypes::kI16},      {4, &dtypes::kI32},
    {5, &dtypes::kI64},         {6, &dtypes::kF16},     {7, &dtypes::kF32},      {8, &dtypes::kF64},
    {10, &dtypes::kC64},        {11, &dtypes::kC128},   {12, &dtypes::kBoolean}, {13, &dtypes::kBF16},
    {28, &dtypes::kU16},        {29, &dtypes::kF8E4M3}, {30, &dtypes::kF8E5M2},  {31, &dtypes::kF8E4M3Fnuz},
    {32, &dtypes::kF8E5M2Fnuz}, {33, &dtypes::kF8E8M0}, {34, &dtypes::kU32},     {35, &dtypes::kU64}};
constexpr uint64_t kStrided = 7;

bool RecogniseExported(const SourcePtr& /*archive*/, std::span<const ZipMember> members) {
  return std::ranges::any_of(members, [](const ZipMember& member) {
    return member.name == "serialized_exported_program.json" || member.name.ends_with("/archive_format");
  });
}

class ExportedProgram {
 public:
  ExportedProgram(const Input& input, std::span<const ZipMember> members)
      : input_(input), context_{input.file->name(), nullptr, std::endian::little, input.runtime} {
    for (const ZipMember& member : members) members_[member.name] = &member;
    for (const auto& [name, member] : members_) {
      if (Path(name).filename() == "byteorder" && OpenToParse(name)->Head(3).text() == "big")
        context_.order = std::endian::big;
      if (MatchesGlob("*models/*.json", name)) ++program_count_;
    }
  }

  Model Read() {
    for (const auto& [name, member] : members_) {
      const std::string last = Path(name).filename();
      const bool is_data = MatchesGlob("*data/weights/*", name) || MatchesGlob("*data/constants/*", name);
      if (is_data && last.ends_with("_config.json")) {
        ReadList(name, last.substr(0, last.rfind('_', last.rfind('_') - 1)));
      } else if (is_data ? last.ends_with(".pt")
                         : name == "serialized_state_dict.pt" || name == "serialized_constants.pt") {
        ReadSaved(name, PrefixFor(is_data ? Path(last).stem().native() : ""));
      }
    }
    const bool is_compiled =
        std::ranges::any_of(members_, [](const auto& one) { return MatchesGlob("*data/aotinductor/*", one.first); });
    if (is_compiled && model_.tensors.empty())
      model_.skipped.push_back(
          {"aotinductor", "its weights are compiled into a library", Skipped::Kind::kWeight, Skipped::Scope::kFile});
    return std::move(model_);
  }

  bool IsStorage(const ZipMember& member) const { return storages_.contains(member.name); }

 private:
  std::string PrefixFor(const std::string& program) const { return program_count_ > 1 ? program : ""; }

  const ZipMember& Member(const std::string& name) const {
    if (members_.contains(name)) return *members_.at(name);
    throw Error(kMalformed, context_.file, "its member " + Quoted(name) + " is missing", kExportAgain);
  }
  SourcePtr OpenToParse(const std::string& name) const {
    return LocatedMember(input_.file, Member(name)).OpenToParse(input_.runtime);
  }

  void ReadSaved(const std::string& member, const std::string& prefix) {
    if (Member(member).size == 0) return;
    if (!saved_.insert(member).second)
      return model_.skipped.push_back({prefix, "it is tied to a tensor of a custom class"});
    pytorch::Archive archive(OpenToParse(member), input_.runtime);
    pytorch::Flatten(*archive.Parse(), prefix, "tensor", archive.storages(), model_);
  }

  void ReadList(const std::string& member, const std::string& program) {
    const SourcePtr file = OpenToParse(member);
    const JsonInput list(*file, {0, file->size()}, "the list of tensors");
    simdjson::dom::object tensors;
    if (list.root()["config"].get(tensors) != simdjson::SUCCESS) Fail(member);
    for (const auto [key, description] : tensors) {
      const std::string name = (PrefixFor(program).empty() ? "" : program + ".") + std::string(key);
      std::string_view place;
      bool is_pickled = false;
      if (description["path_name"].get(place) != simdjson::SUCCESS ||
          description["use_pickle"].get(is_pickled) != simdjson::SUCCESS)
        Fail(name);
      const std::string path = JoinPath(Path(member).parent_path(), std::string(place));
      if (place.find("_obj_") != std::string_view::npos) {
        model_.skipped.push_back({name, "it is an object of a custom class"});
      } else if (is_pickled) {
        ReadSaved(path, name);
      } else {
        AddRaw(name, path, description["tensor_meta"]);
      }
      RequireWithinLimits(model_, context_.file);
    }
  }

  using Field = simdjson::simdjson_result<simdjson::dom::element>;

  void AddRaw(const std::string& name, const std::string& path, const Field& layout) {
    const auto number = [&](const Field& field) {
      uint64_t value = 0;
      if (field.get(value) != simdjson::SUCCESS) Fail(name);
      return value;
    };
    const auto numbers = [&](const char* key) {
      simdjson::dom::array list;
      if (layout[key].get(list) != simdjson::SUCCESS) Fail(name);
      Shape values;
      for (const simdjson::dom::element one : list) values.push_back(number(one["as_int"]));
      return values;
    };
    const pytorch::View view{TypeOfCode(kExportedTypes, number(layout["dtype"])),
                             number(layout["storage_offset"]["as_int"]), numbers("sizes"), numbers("strides")};
    if (view.dtype == nullptr || number(layout["layout"]) != kStrided)
      return model_.skipped.push_back({name, "it is sparse, or its type is unknown"});
    if (Member(path).size == 0 && Product(view.shape) != 0)
      return model_.skipped.push_back({name, "it is a meta tensor, which has no data"});
    SourcePtr& storage = storages_[path];
    if (!storage) storage = LocatedMember(input_.file, Member(path)).Open(input_.runtime);
    model_.tensors.push_back(view.Of(storage, name, context_));
  }

  [[noreturn]] void Fail(const std::string& what) const {
    throw Error(kMalformed, context_.file, "its description of " + Quoted(what) + " makes no sense", kExportAgain);
  }

  const Input& input_;
  pytorch::Storages context_;
  std::map<std::string, const ZipMember*> members_;
  size_t program_count_ = 0;
  std::map<std::string, SourcePtr> storages_;
  std::set<std::string> saved_;
  Model model_{.format = "pytorch"};
};

Model ReadExported(const Input& input, std::vector<ZipMember>& members) {
  ExportedProgram program(input, members);
  Model model = program.Read();
  std::erase_if(members, [&](const ZipMember& member) { return program.IsStorage(member); });
  return model;
}

}  // namespace

const ArchiveFormat kExportedProgram = {RecogniseExported, ReadExported};

}  // namespace tensormount
