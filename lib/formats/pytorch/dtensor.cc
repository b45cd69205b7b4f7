#include "formats/pytorch/dtensor.h"

#include "base/text.h"
#include "model/limits.h"

namespace tensormount::pytorch {
namespace {

using pickle::Value;

// Checks a DTensor's shard_order, which is passed as `order`. For each sharded tensor dimension, shard_order lists the
// mesh axes that split the dimension, first split first. Returns true if every such list is ascending.
bool IsCutInMeshOrder(const Value& order) {
  for (size_t index = 0; index < std::min<size_t>(order.size(), kMaxDimensions); ++index) {
    std::vector<uint64_t> axes;
    if (!AppendCounts(order[index][Value::kArguments][1], axes) || !std::ranges::is_sorted(axes)) return false;
  }
  return true;
}

void ReadPlacements(const Value& spec, DTensor& tensor) {
  const Value placements = spec.Find("placements");
  if (!placements.Is(Value::Kind::kList) || placements.size() > kMaxDimensions) {
    tensor.why_unsupported = "its placements are not recorded";
    return;
  }
  for (size_t axis = 0; axis < placements.size(); ++axis) {
    const std::string_view kind = placements[axis].callable();
    const Value dimension = placements[axis].Find("dim");
    if (kind.ends_with(".Replicate")) {
      tensor.cuts.emplace_back();
    } else if (kind.ends_with(".Shard") && dimension.Is(Value::Kind::kInt) &&
               static_cast<uint64_t>(dimension.integer()) < tensor.whole.size()) {
      tensor.cuts.emplace_back(dimension.integer());
    } else {
      tensor.why_unsupported = "its placement " + Quoted(kind.substr(kind.rfind('.') + 1)) + " is not handled";
    }
  }
  if (!IsCutInMeshOrder(spec.Find("shard_order")))
    tensor.why_unsupported = "it is not cut in the order of its mesh's axes";
}

}  // namespace

// A DTensor is pickled as _rebuild_from_type(function, class, function's arguments, attributes), possibly wrapped in a
// Parameter.
std::optional<DTensor> DTensor::Of(const Value& value) {
  if (!value.callable().starts_with("torch._tensor._rebuild_from_type")) {
    const bool is_parameter = value.callable().starts_with("torch._utils._rebuild_parameter");
    const Value inner = is_parameter ? value[Value::kArguments][0] : Value();
    return inner.callable().starts_with("torch._tensor.") ? Of(inner) : std::nullopt;
  }
  const Value arguments = value[Value::kArguments];
  if (!arguments[1].text().ends_with(".DTensor")) return std::nullopt;
  const Value attributes = arguments[3].Is(Value::Kind::kList) ? arguments[3][1] : arguments[3];
  const Value spec = attributes.Find("_spec");
  DTensor tensor{.local = attributes.Find("_local_tensor")};
  if (!AppendCounts(arguments[2][2], tensor.whole)) tensor.why_unsupported = "its shape is not recorded";
  ReadPlacements(spec, tensor);
  if (Shape place; AppendCounts(spec.Find("mesh").Find("_coordinate_on_dim"), place)) tensor.coordinate = place;
  return tensor;
}

bool DTensor::IsWhole() const {
  Shape own;
  return why_unsupported.empty() && AppendCounts(local[Value::kArguments][2], own) && own == whole;
}

}  // namespace tensormount::pytorch
