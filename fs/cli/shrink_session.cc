#include "cli/shrink_session.h"

#include "store/eligibility.h"
#include "store/find_stores.h"

namespace tensormount {

store::FolderSettings WithArguments(store::FolderSettings settings, const ShrinkArguments& arguments) {
  if (arguments.after_seconds) settings.after = std::chrono::seconds(*arguments.after_seconds);
  if (arguments.once) settings.after.reset();
  if (!arguments.exclude.empty()) settings.exclude = arguments.exclude;
  if (!arguments.store.option_lists.empty()) settings.mount_options = arguments.store.option_lists;
  settings.parity = arguments.parity.value_or(settings.parity);
  return settings;
}

ShrinkSession::ShrinkSession(const ShrinkArguments& arguments)
    : Session(arguments.store.StartSession()),
      arguments_(arguments),
      named_store_(store::NamedStore(arguments.store.folder)) {}

store::Found ShrinkSession::Find(std::span<const std::string> paths) const {
  store::Found found = arguments_.dry_run ? store::FindFiles(paths, named_store_, runtime())
                                          : store::CleanUpAndFindFiles(paths, named_store_, runtime());
  for (const store::FoundFolder& in : found.folders)
    store::SkipExcluded(found, in.point, WithArguments(in.folder.ReadSettings(), arguments_).exclude);
  for (const std::string& path : paths)
    store::SkipExcluded(found, store::ResolveUserPath(path, named_store_), arguments_.exclude);
  return found;
}

store::Survey ShrinkSession::Sample(store::Found found, const store::Store& store) const {
  store::Survey survey;
  RunJob("sampling",
         [&](Job& job) { survey = store::SurveyFiles(std::move(found), store, arguments_.parity, runtime(), job); });
  return survey;
}

}  // namespace tensormount
