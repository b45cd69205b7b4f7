// Implements views/png/, which has a heat map NAME.png for each matrix. The PNGs are uncompressed, so that their sizes
// are known before any value is read.
#include <zlib.h>

#include "model/heat_map.h"
#include "model/values.h"
#include "source/block_source.h"
#include "tree/views/view.h"

namespace tensormount {
namespace {

constexpr uint64_t kLongestSide = 512;

std::string BigEndian(uint32_t number) {
  std::string bytes;
  Append<uint32_t>(bytes, number);
  return {bytes.rbegin(), bytes.rend()};
}

std::string PngChunk(const std::string& kind, const std::string& content) {
  return BigEndian(content.size()) + kind + content + BigEndian(Crc32(AsBytes(kind + content)));
}

// Returns the pixels as a zlib stream, with one uncompressed deflate block for each row. Each row starts with PNG's
// filter byte, which is 0 for no filter.
std::string StoredRows(ByteSpan pixels, uint64_t width) {
  std::string stream = "\x78\x01";
  uLong adler = 1;
  for (; !pixels.empty(); pixels = pixels.subspan(width)) {
    const std::string row = '\0' + std::string(AsText(pixels.first(width)));
    stream += static_cast<char>(pixels.size() == width);
    Append<uint16_t>(stream, row.size());
    Append<uint16_t>(stream, ~row.size());
    stream += row;
    adler = adler32_z(adler, AsBytes(row).data(), row.size());
  }
  return stream + BigEndian(adler);
}

std::string PngFile(ByteSpan pixels, const HeatMap::Layout& layout) {
  std::string palette;
  for (int pixel = 0; pixel < 256; ++pixel) palette += AsText(HeatMap::ColourOf(pixel));
  const std::string eight_bits_from_palette("\x08\x03\0\0\0", 5);
  return "\x89PNG\r\n\x1A\n" +
         PngChunk("IHDR", BigEndian(layout.width()) + BigEndian(layout.height()) + eight_bits_from_palette) +
         PngChunk("PLTE", palette) + PngChunk("IDAT", StoredRows(pixels, layout.width())) + PngChunk("IEND", "");
}

uint64_t PngSize(const HeatMap::Layout& layout) {
  static const uint64_t kWithNoRows = PngFile({}, {}).size();
  return kWithNoRows + layout.height() * (6 + layout.width());
}

class PictureSource final : public Filter<BlockSource> {
 public:
  PictureSource(const Tensor& tensor, const HeatMap::Layout& layout, Runtime& runtime)
      : Filter(tensor.data, PngSize(layout), CachePolicy::kIfRoom, runtime), tensor_(tensor), layout_(layout) {}

  Key identity() const override {
    return MakeKey("png", input().identity(), tensor_.dtype->name, ShapeText(tensor_.shape), NameOf(tensor_.order),
                   std::bit_cast<uint32_t>(tensor_.multiplier.value_or(1)));
  }
  Key KeyOf(const Block&, const ReadOptions&) const override { return identity(); }

 private:
  Block BlockAt(uint64_t) const override { return {0, {0, size()}}; }
  Bytes Decode(const Block&, const ReadOptions& options) const override {
    return Bytes(PngFile(HeatMap::Of(tensor_, layout_, runtime(), options).pixels, layout_));
  }

  Tensor tensor_;
  HeatMap::Layout layout_;
};

std::string WhyUnsupportedInPng(const Tensor& tensor, const std::string& /*stem*/) {
  return tensor.shape.size() < 2 || tensor.element_count() == 0 ? "it is no matrix" : WhyNotWeights(tensor);
}

DirectoryPtr MakePng(const ViewInput& input) {
  return DirectoryOfTensors(input, kPngView, ".png", [input](const Tensor& tensor) {
    const auto layout = HeatMap::Layout::Of(tensor.shape, kLongestSide, kLongestSide);
    return ViewFile(std::make_shared<PictureSource>(tensor, layout, *input.runtime));
  });
}

}  // namespace

const View kPngView = {"png", WhyUnsupportedInPng, MakePng, true};

}  // namespace tensormount
