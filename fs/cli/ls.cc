#include "base/text.h"
#include "cli/common.h"
#include "cli/print.h"
#include "tree/index.h"

namespace tensormount {

ExitStatus RunLs(const Arguments& arguments) {
  Runtime runtime(arguments.settings.runtime);
  const auto model = OpenTensors(arguments.source, arguments.settings, runtime);
  const std::vector<uint32_t> selection = SelectTensors(*model, arguments.glob);
  if (arguments.json) {
    Print(IndexJson(*model, NameTable::Of(model->tensors, &Tensor::name), selection));
    return kSuccess;
  }
  TextTable table({{"NAME"}, {"TYPE"}, {"SHAPE"}, {"SIZE", TextTable::Align::kRight}});
  for (const uint32_t index : selection) {
    const Tensor& tensor = model->tensors[index];
    const uint64_t size = tensor.data->size();
    table.Add({tensor.name, std::string(tensor.dtype->name), ShapeText(tensor.shape),
               table.is_for_terminal() ? HumanSize(size) : std::to_string(size)});
  }
  table.Print();
  return kSuccess;
}

}  // namespace tensormount
