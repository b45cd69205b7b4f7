#include "store/stored_tensors.h"

#include "ops/find_tensors.h"
#include "pack/read/pack_with_bases.h"

namespace tensormount::store {

pack::FileToPack OpenStoredFile(const Folder& files, const Runtime& runtime) {
  pack::FileToPack file = OpenAll(files, files.Files()).at(0);
  try {
    FindOwnTensors(file, runtime);
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsent, kUnsupported, kMalformed});
  }
  return file;
}

pack::SketchedFile SketchStoredFile(const pack::Pack& pack, Runtime& runtime) {
  pack::SketchedFile file = pack::SketchedFile::Of(pack.with_bases, pack.with_bases->root(), 0, runtime);
  if (file.lacks_landmarks())
    file.TakeLandmarks(OpenStoredFile(*pack.files, runtime), {{.stop = runtime.options.stop}});
  return file;
}

}  // namespace tensormount::store
