// Reads Keras weights, or any other HDF5 file. Each dataset becomes a tensor named by its path. A .keras file is a zip
// that contains an HDF5 file.

#include "base/text.h"
#include "formats/formats.h"
#include "formats/hdf5/attributes.h"
#include "formats/hdf5/dataset.h"
#include "formats/hdf5/links.h"
#include "formats/pytorch/tensors.h"
#include "formats/unread_bytes.h"
#include "model/layout.h"

namespace tensormount {
namespace {

class DatasetFinder {
 public:
  explicit DatasetFinder(const Input& input) : input_(input), file_(input.file, input.runtime.verify) {}

  Model Find() && {
    Visit(file_.root(), "");
    NoteTrailing(input_.file, file_.end(), model_);
    return std::move(model_);
  }

 private:
  static constexpr size_t kDeepest = 100;

  void Visit(uint64_t address, const std::string& path) {
    if (std::ranges::count(ancestors_, address) > 0) return;
    RequireAtMost(ancestors_.size(), kDeepest, "levels of groups", name_);
    RequireWithinLimits(model_, name_);
    const hdf5::Object object(file_, address);
    if (path.empty() && !object.why_unsupported().empty())
      throw Error(kUnsupported, name_, "its root cannot be read: " + object.why_unsupported(),
                  "save it with Keras, or with h5py's defaults");
    hdf5::AttributeValues attributes = attributes_.Read(object);
    if (!object.why_unsupported().empty()) {
      const bool is_dataset = object.Find(hdf5::MessageType::kLayout).has_value();
      model_.skipped.push_back({path, object.why_unsupported(), Skipped::Kind::kWeight,
                                is_dataset ? Skipped::Scope::kTensor : Skipped::Scope::kFile});
    } else {
      AddIfDataset(path, object, attributes);
    }
    for (auto& [key, value] : attributes) {
      file_.Charge(path.size());
      model_.metadata.push_back({JoinPath(path, key), std::move(value)});
    }
    ancestors_.push_back(address);
    for (const hdf5::Link& link : hdf5::ReadLinks(file_, object)) Follow(link, JoinPath(path, link.name));
    ancestors_.pop_back();
  }

  void Follow(const hdf5::Link& link, const std::string& path) {
    file_.Charge(path.size());
    if (link.kind == hdf5::Link::Kind::kHard) return Visit(link.address, path);
    if (link.kind == hdf5::Link::Kind::kSoft)
      return model_.skipped.push_back({path, "it is a soft link to another object in the file", Skipped::Kind::kStray});
    model_.skipped.push_back({path, "it is a link to another file", Skipped::Kind::kWeight, Skipped::Scope::kFile});
  }

  void AddIfDataset(const std::string& path, const hdf5::Object& object, hdf5::AttributeValues& attributes) {
    using enum hdf5::Type::Kind;
    const std::optional<hdf5::Fields> type_message = object.Find(hdf5::MessageType::kDatatype);
    const std::optional<hdf5::Fields> shape_message = object.Find(hdf5::MessageType::kDataspace);
    if (!type_message || !shape_message) return;
    const std::optional<hdf5::Dataspace> space = hdf5::Dataspace::Read(*shape_message);
    if (!space) return;
    const hdf5::Type type = hdf5::Type::Read(*type_message);
    const Shape& shape = space->shape;
    if (type.kind == kFixedText || type.kind == kHeapText)
      return model_.skipped.push_back({path, "it holds strings", Skipped::Kind::kStrings});
    // For a type that HDF5 lacks, Keras stores opaque data and names the type in an attribute.
    const auto named = type.kind == kOpaque ? attributes.extract("dtype") : hdf5::AttributeValues::node_type();
    const DType* dtype = named ? pytorch::TypeNamed(named.mapped()) : type.dtype;
    if (dtype == nullptr || dtype->block_bytes != type.size || dtype->block_elements != 1)
      return model_.skipped.push_back({path, "its type is not a tensor type"});
    const hdf5::DatasetReader::Result data = datasets_.Read(object, path, *dtype, *space);
    if (const auto* reason = std::get_if<std::string>(&data)) return model_.skipped.push_back({path, *reason});
    const auto& stored = std::get<SourcePtr>(data);
    model_.tensors.push_back({path, dtype, shape, type.is_big_endian ? FromBigEndian(stored, *dtype) : stored});
    // A quantised weight is normally recognised by the name of its scale tensor. That fails here, because Keras names a
    // layer's variables just vars/0, vars/1 and so on. So treat every 8-bit integer matrix under vars/ as quantised.
    model_.tensors.back().is_quantised_data = (dtype == &dtypes::kI8 || dtype == &dtypes::kU8) && shape.size() >= 2 &&
                                              Path(path).parent_path().filename() == "vars";
  }

  const Input& input_;
  const std::string name_ = input_.file->name();
  hdf5::File file_;
  hdf5::AttributeReader attributes_{file_};
  hdf5::DatasetReader datasets_{file_, input_.runtime};
  std::vector<uint64_t> ancestors_;
  Model model_{.format = "hdf5"};
};

bool RecogniseHdf5(const Probe& probe) { return probe.head.starts_with(hdf5::kMagic); }

// Recognises an HDF5 file that starts with a user block, which is arbitrary data before the superblock. Searching
// beyond the bytes in `probe.head` costs more reads, so that is done only for files with an HDF5 extension.
bool RecogniseHdf5AfterUserBlock(const Probe& probe) {
  if (std::ranges::any_of(std::array{512U, 1024U, 2048U}, [&](size_t at) { return probe.HasAt(at, hdf5::kMagic); }))
    return true;
  const std::string name = probe.stored->name();
  return (name.ends_with(".h5") || name.ends_with(".hdf5")) && hdf5::FindSuperblock(*probe.stored);
}

Model ReadHdf5(const Input& input) { return DatasetFinder(input).Find(); }

constexpr UsualName kHdf5Names[] = {{"*model*.h5"}, {"*.weights.h5"}, {"*.h5", Rank::kData, false}};

}  // namespace

const Format kHdf5 = {.recognise = RecogniseHdf5, .read = ReadHdf5, .rank = Rank::kData, .names = kHdf5Names};
const Format kHdf5AfterUserBlock = {
    .recognise = RecogniseHdf5AfterUserBlock, .read = ReadHdf5, .rank = Rank::kData, .names = kHdf5Names};

}  // namespace tensormount
