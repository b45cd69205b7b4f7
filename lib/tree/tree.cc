#include "tree/tree.h"

#include "source/compose.h"
#include "tree/files.h"
#include "tree/index.h"
#include "tree/names.h"

namespace tensormount {
namespace {

// A file for each name of a table.
class FlatDirectory final : public Directory {
 public:
  FlatDirectory(std::shared_ptr<const NameTable> names, std::function<Node(size_t)> make)
      : names_(std::move(names)), make_(std::move(make)) {}

  size_t size() const override { return names_->size(); }
  std::string NameAt(size_t index) const override { return (*names_)[index]; }
  Node At(size_t index) const override { return make_(index); }
  std::optional<size_t> Find(std::string_view name) const override { return names_->Find(name); }

 private:
  std::shared_ptr<const NameTable> names_;
  std::function<Node(size_t)> make_;
};

}  // namespace

DirectoryPtr MakeTree(const std::shared_ptr<const Model>& model, const std::vector<const View*>& views,
                      Runtime& runtime) {
  const auto names = std::make_shared<const NameTable>(NameTable::Of(model->tensors, &Tensor::name));
  const auto root = std::make_shared<FixedDirectory>();
  root->AddText("index.json", [=] { return IndexJson(*model, *names); });
  root->AddText("index.tsv", [=] { return IndexTsv(*model, *names); });
  root->Add("tensors", [=] {
    return Node{.directory = std::make_shared<FlatDirectory>(names, [model](size_t index) {
                  return Node{.data = model->tensors[index].data, .tensor = &model->tensors[index]};
                })};
  });
  root->Add("metadata", [=] {
    const auto keys = std::make_shared<const NameTable>(NameTable::Of(model->metadata, &MetadataEntry::key));
    return Node{.directory = std::make_shared<FlatDirectory>(keys, [model](size_t index) {
                  const ByteSpan value = AsBytes(model->metadata[index].value);
                  return Node{Literal(Bytes({model, value.data()}, value.size()))};
                })};
  });
  if (model->originals) {
    root->Add("files", [=] {
      return Node{.directory =
                      FilesDirectory(model->originals, model->origin != Model::Origin::kArchive && !model->failure)};
    });
  }
  if (!views.empty() && !model->failure) {
    root->Add("views", [=, &runtime] { return Node{.directory = ViewsDirectory({model, names, runtime}, views)}; });
  }
  if (model->failure) root->AddText("ERROR.txt", [=] { return model->FailureText() + "\n"; });
  return root;
}

}  // namespace tensormount
