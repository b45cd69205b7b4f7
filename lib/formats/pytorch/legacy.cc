#include "formats/pytorch/legacy.h"

#include "base/text.h"
#include "formats/pytorch/tensors.h"
#include "source/compose.h"

namespace tensormount::pytorch {

LegacyFile::LegacyFile(const SourcePtr& file, uint64_t max_steps) {
  Cursor in(file);
  for (int preamble = 0; preamble < 3; ++preamble) {
    pickle::Document{in, max_steps};  // The first three pickles are the magic, a version and the sizes of C types.
  }
  tree = std::make_unique<pickle::Document>(in, max_steps);
  const pickle::Document keys(in, max_steps);
  std::map<std::string_view, const DType*> types;
  for (const pickle::Value& value : tree->persistent_ids()) {
    if (value[0][0].text() == "storage") types.emplace(value[0][2].text(), TypeOf(value[0][1]));
  }
  // Each storage is an element count followed by the elements. Stop at a storage of unknown type: its size in bytes is
  // unknown, so the later storages cannot be located.
  for (size_t i = 0; i < keys.root().size(); ++i) {
    const std::string key(keys.root()[i].text());
    const DType* dtype = types[keys.root()[i].text()];
    if (dtype == nullptr) return;
    const std::string what = "storage " + Quoted(key);
    const uint64_t size = Multiply(in.Read<uint64_t>(what), dtype->block_bytes).value_or(kMaxSize);
    storages[key] = Slice(file, in.Skip(size, what));
  }
  end = in.offset();
}

}  // namespace tensormount::pytorch
