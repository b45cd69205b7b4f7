#include <unistd.h>

#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"
#include "ops/hashes.h"
#include "tree/index.h"

namespace tensormount {

ExitStatus RunLs(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const auto model = OpenTensors(arguments.source, arguments.settings, runtime);
  const std::vector<uint32_t> selection = SelectTensors(*model, arguments.glob);
  std::vector<Digest> hashes;
  if (arguments.sha256) RunJob("hashing", runtime, [&](Job& job) { hashes = HashTensors(*model, selection, job); });
  if (arguments.json) {
    Print(IndexJson(*model, NameTable::Of(model->tensors, &Tensor::name), selection, hashes));
    return kSuccess;
  }
  std::vector<TextTable::Column> columns = {{"NAME"}, {"TYPE"}, {"SHAPE"}, {"SIZE", TextTable::Align::kRight}};
  if (arguments.sha256) columns.push_back({"SHA-256"});
  TextTable table(columns);
  const bool is_narrow = table.is_for_terminal() && TerminalWidth(STDOUT_FILENO) < 140;
  for (size_t i = 0; i < selection.size(); ++i) {
    const Tensor& tensor = model->tensors[selection[i]];
    const uint64_t size = tensor.data->size();
    std::vector<std::string> cells = {tensor.name, std::string(tensor.dtype->name), ShapeText(tensor.shape),
                                      table.is_for_terminal() ? HumanSize(size) : std::to_string(size)};
    if (arguments.sha256) cells.push_back(Hex(hashes[i]).substr(0, is_narrow ? 16 : 64));
    table.Add(cells);
  }
  table.Print();
  return kSuccess;
}

}  // namespace tensormount
