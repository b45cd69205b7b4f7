#pragma once

#include "open/opened.h"
#include "open/place.h"
#include "tree/views/view.h"

namespace tensormount {

// The tree that a mount of a SOURCE shows.
struct OpenedTree {
  DirectoryPtr root;
  OpenedPtr opened;  // Null for a collection.
};

// `place` is as LocateWhole gives it. An archive that holds several models is a collection even if none is asked for.
OpenedTree OpenTree(Place place, const OpenOptions& options, bool as_collection, const std::vector<const View*>& views,
                    Runtime& runtime);

}  // namespace tensormount
