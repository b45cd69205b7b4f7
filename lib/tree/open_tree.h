#pragma once

// Builds the directory tree for the path or URL that the user gave, as a single model or as a collection of models.

#include "open/opened.h"
#include "open/place.h"
#include "tree/views/view.h"

namespace tensormount {

// The directory tree that a mount shows.
struct OpenedTree {
  DirectoryPtr root;
  OpenedPtr opened;  // The model that the tree shows. Null for a collection of models.
};

// Builds the directory tree for `place`, which is the user's path or URL as resolved by LocateWhole. An archive that
// holds several models is shown as a collection, with a directory for each model, even if `as_collection` is false.
OpenedTree OpenTree(Place place, const OpenOptions& options, bool as_collection, const std::vector<const View*>& views,
                    Runtime& runtime);

}  // namespace tensormount
