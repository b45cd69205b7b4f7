#include "open/salvaged_file.h"

#include "base/text.h"

namespace tensormount {

std::string WithoutSalvagedSuffix(const std::string& name) {
  return name.ends_with(kSalvagedSuffix) ? name.substr(0, name.size() - kSalvagedSuffix.size()) : name;
}

void RequireNotSalvaged(const Folder& folder, const std::string& name) {
  if (!name.ends_with(kSalvagedSuffix)) return;
  throw Error(kCorrupt, folder.Describe(name), "its name says that it has zeros in place of lost data",
              "use an intact copy, or remove " + Quoted(kSalvagedSuffix) + " from the name to accept the zeros");
}

}  // namespace tensormount
