#include "pack/codec/stored_scales.h"

#include "pack/codec/planes.h"
#include "pack/codec/strings.h"

namespace tensormount::pack {
namespace {

constexpr PlaneLayout kScalePlanes{sizeof(float)};

}  // namespace

Bytes EncodeScaling(const Scaling& scaling) {
  const size_t count = scaling.scales.size();
  Buffer buffer(count * sizeof(float));
  SplitPlanes(reinterpret_cast<const uint8_t*>(scaling.scales.data()), count, kScalePlanes, buffer.data());
  const Bytes planes = std::move(buffer).Share();
  Buffer out(sizeof scaling.tiles + planes.size() + sizeof(float));
  StoreAt<Scaling::Tiles>(out.data(), scaling.tiles);
  StringWriter writer(out.data() + sizeof scaling.tiles, Goal::kSmallest);
  for (size_t k = 0; k < sizeof(float); ++k) writer.Write(planes.Part({k * count, count}));
  const size_t size = writer.end() - out.data();
  return std::move(out).Share().Part({0, size});
}

std::optional<Scaling> TakeScaling(ByteSpan& stored, size_t elements) {
  if (stored.size() < sizeof(Scaling::Tiles)) return std::nullopt;
  Scaling scaling{Load<Scaling::Tiles>(stored.data())};
  const Scaling::Tiles& tiles = scaling.tiles;
  if (tiles.width == 0 || tiles.first_row >= tiles.height || tiles.first_column >= tiles.columns) return std::nullopt;
  const size_t count = scaling.CountFor(elements);
  if (count > Scaling::kMaxScales) return std::nullopt;
  const Buffer buffer(count * sizeof(float));
  StringReader reader(stored.subspan(sizeof tiles));
  std::array<const uint8_t*, 8> planes{};
  for (size_t k = 0; k < sizeof(float); ++k) {
    planes[k] = buffer.data() + k * count;
    if (!reader.Read(buffer.span().subspan(k * count, count))) return std::nullopt;
  }
  scaling.scales.resize(count);
  MergePlanes(planes, count, kScalePlanes, reinterpret_cast<uint8_t*>(scaling.scales.data()));
  stored = reader.rest();
  return scaling;
}

}  // namespace tensormount::pack
