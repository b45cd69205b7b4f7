#include "tree/tree.h"

#include "source/compose.h"
#include "tree/files.h"
#include "tree/index.h"
#include "tree/names.h"

namespace tensormount {
namespace {

// A directory with one file for each name in a NameTable.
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

DirectoryPtr TensorsDirectory(const ViewInput& input) {
  return std::make_shared<FlatDirectory>(input.names, [model = input.model](size_t index) {
    return Node{.data = model->tensors[index].data, .tensor = &model->tensors[index]};
  });
}

DirectoryPtr MetadataDirectory(const std::shared_ptr<const Model>& model) {
  const auto keys = std::make_shared<const NameTable>(NameTable::Of(model->metadata, &MetadataEntry::key));
  return std::make_shared<FlatDirectory>(keys, [model](size_t index) {
    const ByteSpan value = AsBytes(model->metadata[index].value);
    return Node{Literal(Bytes({model, value.data()}, value.size()))};
  });
}

DirectoryPtr ReportingSkipped(const DirectoryPtr& directory, const std::shared_ptr<const Model>& model, Need need) {
  return WithOmissions(directory, [model, need] {
    std::vector<Skipped> omissions = model->skipped;
    std::erase_if(omissions, [&](const Skipped& skipped) { return !Violates(skipped, need); });
    return omissions;
  });
}

Node FilesNode(const OpenedPtr& opened, const std::shared_ptr<const Model>& model) {
  const Provenance& provenance = opened->provenance();
  const FolderPtr& originals = provenance.originals;
  const bool is_archive = originals && provenance.storage == Provenance::Storage::kPlainFiles;
  DirectoryPtr files = originals ? FilesDirectory(originals, !is_archive && !opened->Inspect().exception) : nullptr;
  if (provenance.local_folder) {
    const DirectoryPtr local = LocalFilesDirectory(provenance.local_folder, provenance.files);
    files = files ? Lazily([=] { return Overlaid(local, files); }) : local;
  }
  return {.directory = ReportingSkipped(files, model, is_archive ? Need::kNothingLost : Need::kWhateverIsThere),
          .original = provenance.pack_folder ? &*provenance.pack_folder : nullptr};
}

}  // namespace

DirectoryPtr MakeTree(const OpenedPtr& opened, const std::vector<const View*>& views, Runtime& runtime) {
  const Opened::Outcome outcome = opened->Inspect();
  const std::shared_ptr<const Model> model(opened, &outcome.model);
  const auto names = std::make_shared<const NameTable>(NameTable::Of(model->tensors, &Tensor::name));
  const ViewInput input{opened, model, names, runtime.shared_from_this()};
  const std::exception_ptr failure = outcome.exception;
  const Provenance& provenance = opened->provenance();

  const auto root = std::make_shared<FixedDirectory>();
  root->Add("index.json", [=] { return Node{.data = Literal(IndexJson(*model, *names)), .failure = failure}; });
  root->Add("index.tsv", [=] { return Node{.data = Literal(IndexTsv(*model, *names)), .failure = failure}; });
  root->Add("tensors", [=] {
    return Node{.directory = ReportingSkipped(TensorsDirectory(input), model, Need::kAllData), .failure = failure};
  });
  root->Add("metadata", [=] {
    return Node{.directory = ReportingSkipped(MetadataDirectory(model), model, Need::kNothingLost), .failure = failure};
  });
  if (provenance.originals || provenance.local_folder) root->Add("files", [=] { return FilesNode(opened, model); });
  if (failure) {
    root->AddText("ERROR.txt", [text = outcome.failure] { return text + "\n"; });
  } else if (!views.empty()) {
    root->Add("views",
              [=] { return Node{.directory = ReportingSkipped(ViewsDirectory(input, views), model, Need::kAllData)}; });
  }
  // Choose which skipped data a copy of this tree would lack. Normally that is all of it. But if the files/ directory
  // shows the model's original files, a copy includes those files, and lacks only the data that was lost to damage.
  return ReportingSkipped(root, model, provenance.originals ? Need::kNothingLost : Need::kAllData);
}

}  // namespace tensormount
