#include "formats/pytorch/flatten.h"

#include <fmt/core.h>

#include <locale>

#include "base/json.h"
#include "formats/format.h"
#include "formats/numpy/array.h"
#include "formats/pytorch/blob.h"
#include "formats/pytorch/numpy_arrays.h"
#include "model/limits.h"
#include "source/compose.h"

namespace tensormount::pytorch {
namespace {

using pickle::Value;
using Kind = Value::Kind;

constexpr size_t kDeepest = 200;
constexpr size_t kRepeats = 1'000'000;
constexpr uint64_t kLongestShown = kMiB;
// A dict of scalars with more keys than this, such as a vocabulary, becomes one JSON metadata entry, not one per key.
constexpr size_t kLargestListedDict = 256;

std::string FromUtf32(std::string_view bytes) {
  std::string text(bytes.size(), '\0');
  std::u32string characters(bytes.size() / 4, 0);
  std::memcpy(characters.data(), bytes.data(), bytes.size());
  std::mbstate_t state{};
  const char32_t* read = nullptr;
  char8_t* written = nullptr;
  auto* out = reinterpret_cast<char8_t*>(text.data());
  std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, characters.data(), characters.data() + characters.size(), read, out, out + text.size(), written);
  text.resize(written - out);
  return text;
}

// Decodes a NumPy scalar, which is pickled as scalar(dtype(code), bytes). Checkpoints often use NumPy scalars for dict
// keys, losses and accuracies.
std::optional<Json> NumPyScalar(const Value& value) {
  if (!value.callable().ends_with("core.multiarray.scalar")) return std::nullopt;
  const std::string_view code = value[Value::kArguments][0][Value::kArguments][0].text();
  std::string bytes = BytesOf(value[Value::kArguments][1], 4 * kKiB).value_or("");
  if (npy::ItemSizeOf(code) != bytes.size()) return std::nullopt;
  if (code.starts_with('S')) return bytes;
  if (code.starts_with('U')) return FromUtf32(bytes);
  if (code == "f8") return Load<double>(bytes.data());
  if (code == "f4") return Load<float>(bytes.data());
  if (code == "f2") return HalfToFloat(Load<uint16_t>(bytes.data()));
  if (code == "b1") return bytes[0] != 0;
  if (bytes.empty() || bytes.size() > 8 || (code[0] != 'i' && code[0] != 'u')) return std::nullopt;
  uint64_t bits = code[0] == 'i' && (bytes.back() & 0x80) != 0 ? UINT64_MAX : 0;
  std::memcpy(&bits, bytes.data(), bytes.size());
  return code[0] == 'i' ? Json(static_cast<int64_t>(bits)) : Json(bits);
}

std::optional<Json> ScalarOf(const Value& value) {
  if (value.Is(Kind::kNone)) return Json();
  if (value.Is(Kind::kBool)) return value.integer() != 0;
  if (value.Is(Kind::kInt)) return value.integer();
  if (value.Is(Kind::kFloat)) return value.real();
  if (value.Is(Kind::kGlobal)) return value.text();
  if (std::optional<std::string> bytes = BytesOf(value, kLongestShown)) return *bytes;
  return NumPyScalar(value);
}

std::string TextOf(const Json& scalar) {
  if (scalar.is_number_float() && !std::isfinite(scalar.get<double>())) return fmt::format("{}", scalar.get<double>());
  return scalar.is_string() ? scalar.get<std::string>() : OneLine(scalar);
}

class Flattener {
 public:
  Flattener(size_t size, const std::string& fallback, const Storages& storages, Model& model,
            const Interceptor& intercept)
      : repeats_left_(kRepeats + std::min(size, kRepeats)),
        was_visited_(size),
        intercept_(intercept),
        fallback_(fallback),
        storages_(storages),
        model_(model) {}

  void Visit(const Value& value, const std::string& path) {
    Charge(path.size());
    RequireWithinLimits(model_, storages_.file);
    const size_t place = value.size() > 0 ? value.place() : 0;
    const bool is_repeat = place > 0 && was_visited_[place];
    was_visited_[place] = true;
    // Ignore a cycle, such as a child that points back at its parent.
    if (is_repeat && std::ranges::count(ancestors_, place) > 0) return;
    if (ancestors_.size() == kDeepest) {
      throw Error(kUnsupported, storages_.file, "its pickle is nested too deeply", "save the weights alone");
    }
    const std::string& name = path.empty() ? fallback_ : path;
    ancestors_.push_back(place);
    const bool was_repeating = std::exchange(is_repeating_, is_repeating_ || is_repeat);

    if (intercept_ && intercept_(value, name)) {
      // Nothing to do: the caller's `intercept_` callback has handled the value.
    } else if (AddIfTensor(value, name, storages_, model_)) {
      if (value.callable().ends_with("._rebuild_qtensor")) VisitQuantiser(value[Value::kArguments][4], name);
      VisitAttributes(AttributesOf(value), name);
    } else if (const std::optional<PickledArray> array = PickledArray::Of(value)) {
      VisitArray(*array, path);
    } else if (std::optional<std::string> text = PlainText(value)) {
      if (!value.Is(Kind::kNone)) model_.metadata.push_back({name, *std::move(text)});
    } else if (value.Is(Kind::kHuge) || value.Is(Kind::kBlob)) {
      SkipLongValue(value, name);
    } else if (value[0][0].text() == "storage" && value.Is(Kind::kPersistent)) {
      model_.skipped.push_back({name, "it is a bare storage, with no shape"});
    } else if (value.Is(Kind::kPersistent)) {
      if (value[0][0].text() != "module") model_.skipped.push_back({name, "it is kept outside the pickle"});
    } else if (value.Is(Kind::kObject)) {
      VisitObject(value, path);
    } else {
      VisitItems(value, path);
    }
    is_repeating_ = was_repeating;
    ancestors_.pop_back();
  }

 private:
  static std::string Joined(const std::string& path, std::string_view step) {
    return path.empty() ? std::string(step) : fmt::format("{}.{}", path, step);
  }

  // Limits the total work, because shared references let a small pickle describe a huge tree.
  void Charge(size_t text_bytes) {
    const bool is_out_of_repeats = is_repeating_ && repeats_left_ == 0;
    if (is_repeating_) --repeats_left_;
    if (!is_out_of_repeats) text_bytes_ += text_bytes;
    if (is_out_of_repeats || text_bytes_ > 384 * kMiB) {
      throw Error(kUnsupported, storages_.file, "its pickle refers to the same values too many times",
                  "save the weights alone");
    }
  }

  // Returns the metadata text for a scalar. Returns JSON for a list of scalars or a large dict of scalars, and nullopt
  // for any other value.
  std::optional<std::string> PlainText(const Value& value) {
    const auto charged = [&](std::string text) {
      Charge(text.size());
      return text;
    };
    if (const std::optional<Json> scalar = ScalarOf(value)) return charged(TextOf(*scalar));
    const bool is_dict = value.Is(Kind::kDict);
    if (is_dict ? value.size() <= 2 * kLargestListedDict : !value.Is(Kind::kList) || value.size() == 0) {
      return std::nullopt;
    }
    std::string json;
    for (size_t i = 0; i < value.size(); ++i) {
      const std::optional<Json> item = ScalarOf(value[i]);
      if (!item) return std::nullopt;
      const bool is_key = is_dict && i % 2 == 0;
      json += charged(OneLine(is_key ? Json(TextOf(*item)) : *item)) + (is_key ? ":" : ",");
    }
    json.back() = is_dict ? '}' : ']';
    return (is_dict ? "{" : "[") + json;
  }

  void VisitEntry(const Value& key, const Value& value, const std::string& path, size_t position) {
    // Leave torch.nn.Module's internal attributes out of the path, so that a pickled module's tensors get the same
    // names as in its state_dict.
    if (key.text() == "_parameters" || key.text() == "_buffers" || key.text() == "_modules") return Visit(value, path);
    Visit(value, Joined(path, PlainText(key).value_or(std::to_string(position))));
  }

  void VisitItems(const Value& container, const std::string& path) {
    const size_t stride = container.Is(Kind::kDict) ? 2 : 1;
    for (size_t i = 0; i < container.size(); i += stride) {
      if (container.Is(Kind::kDict)) {
        VisitEntry(container[i], container[i + 1], path, i / 2);
      } else {
        Visit(container[i], Joined(path, std::to_string(i)));
      }
    }
  }

  void VisitObject(const Value& object, const std::string& path) {
    const std::string_view callable = object.callable();
    const Value arguments = object[Value::kArguments];
    const Value state = object[Value::kState];
    const bool is_variable =
        callable.starts_with("torch.") && (callable.ends_with(".Parameter") || callable.ends_with(".Variable"));
    // Before PyTorch 0.4, a Parameter or Variable is pickled with a state of five items. The first item is the tensor.
    // The rest, such as the gradient and flags, are ignored.
    if (is_variable && state.Is(Kind::kList) && state.size() == 5) {
      Visit(state[0], path);
    } else if (callable == "_codecs.encode") {
      Visit(arguments[0], path);
    } else if (callable == "torch.storage._load_from_bytes") {
      model_.skipped.push_back({path.empty() ? fallback_ : path, "it is a bare storage, with no shape"});
    } else if (callable == "collections.OrderedDict") {
      // Ignore an OrderedDict's pickled state, which holds only the version numbers of a state_dict.
      for (size_t i = 0; i < arguments[0].size(); ++i) {
        // Python 2 pickles an OrderedDict's items as an argument to its constructor.
        VisitEntry(arguments[0][i][0], arguments[0][i][1], path, i);
      }
    } else {
      // Ignore the arguments if all of them are classes or functions. Those hold no data, and only say how to build the
      // object.
      bool has_data = false;
      for (size_t i = 0; i < arguments.size() && !has_data; ++i) {
        Charge(0);
        has_data = !arguments[i].Is(Kind::kGlobal);
      }
      const bool is_wrapper = arguments.size() == 1 || callable.starts_with("torch.jit._pickle.");
      if (!callable.starts_with("torch._tensor._rebuild_from_type")) {
        Visit(is_wrapper ? arguments[0] : has_data ? arguments : Value(), path);
      } else {  // A Tensor subclass that wraps other tensors keeps them in its attributes, which are argument 3.
        Visit(arguments[3], path);
      }
      Visit(state, path);
    }
    Visit(object[Value::kAppended], path);
    Visit(object[Value::kAssigned], path);
  }

  void VisitArray(const PickledArray& array, const std::string& path) {
    const std::string& name = path.empty() ? fallback_ : path;
    if (array.holds_objects()) return Visit(array.shape.empty() ? array.data[0] : array.data, path);
    AddTo(model_, array.Rebuild(name, storages_));
    if (array.mask.Is(Kind::kNone)) return;
    const PickledArray mask{.shape = array.shape, .strides = array.strides, .data = array.mask};
    if (array.dtype[Value::kState][3].size() == 0) AddTo(model_, mask.Rebuild(Joined(name, "mask"), storages_));
  }

  // Visits the Python attributes of a tensor, and keeps only the attributes that are themselves tensors. Frameworks
  // attach many other attributes to parameters, and those would clutter the metadata.
  void VisitAttributes(const Value& attributes, const std::string& name) {
    if (attributes.size() == 0) return;
    const size_t entries = model_.metadata.size();
    Visit(attributes, name);
    model_.metadata.resize(entries);
  }

  void SkipLongValue(const Value& value, const std::string& name) {
    const std::optional<pickle::Blob> blob = BlobOf(value, storages_.file);
    const auto is_model = [&] {
      return Identify(Probe(Literal(Decoded(blob->stored->Head(4 * kKiB).text(), blob->encoding)))) != nullptr;
    };
    if (blob && UnlessDamaged(is_model).value_or(false))
      return model_.skipped.push_back({name, "it is the bytes of another model file"});
    model_.skipped.push_back({name, "it is a text, bytes or number too long to show", Skipped::Kind::kOtherData});
  }

  void VisitQuantiser(const Value& parameters, const std::string& name) {
    constexpr std::array kNames = {"q_scheme", "q_scale", "q_zero_point", "q_axis"};
    for (size_t i = 0; i < kNames.size(); ++i) Visit(parameters[i], Joined(name, kNames[i]));
  }

  // A pickle can refer to one container many times, and the container is walked again each time. This is the number of
  // steps that such repeated walks may still take.
  uint64_t repeats_left_;
  bool is_repeating_ = false;
  uint64_t text_bytes_ = 0;
  std::vector<bool> was_visited_;  // Indexed by Value::place().
  std::vector<size_t> ancestors_;
  const Interceptor& intercept_;
  const std::string& fallback_;
  const Storages& storages_;
  Model& model_;
};

}  // namespace

void Flatten(const pickle::Document& tree, const std::string& prefix, const std::string& fallback,
             const Storages& storages, Model& model, const Interceptor& intercept) {
  Flattener(tree.size(), fallback, storages, model, intercept).Visit(tree.root(), prefix);
}

}  // namespace tensormount::pytorch
