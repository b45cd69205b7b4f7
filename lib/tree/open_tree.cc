#include "tree/open_tree.h"

#include "open/open.h"
#include "tree/collection.h"
#include "tree/tree.h"

namespace tensormount {

OpenedTree OpenTree(Place place, const OpenOptions& options, bool as_collection, const std::vector<const View*>& views,
                    Runtime& runtime) {
  if (as_collection) {
    EnterSnapshot(place);
    EnterArchive(place, runtime);
    return {MakeCollection(place, options, views, runtime)};
  }
  try {
    const OpenedPtr opened = OpenModel(place, options, runtime);
    return {MakeTree(opened, views, runtime), opened};
  } catch (const Error& failure) {
    failure.RethrowUnless(kSeveralModels);
    if (!EnterArchive(place, runtime)) throw;
    runtime.Note(place.folder->Describe("") + " holds several models, so it is shown as a collection");
    return {MakeCollection(place, options, views, runtime)};
  }
}

}  // namespace tensormount
