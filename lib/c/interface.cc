// The functions of the C API. Those that can fail turn exceptions into a returned tensormount_error.
#include <cstring>

#include "c/model.h"
#include "c/save.h"

struct tensormount_stop {
  std::stop_source source;
  tensormount::Job job{.read = {.stop = source.get_token()}};
};

namespace {

struct OwnedError : tensormount_error {
  OwnedError(tensormount_error_kind its_kind, std::string its_text)
      : tensormount_error{its_kind, nullptr}, text(std::move(its_text)) {
    message = text.c_str();
  }

  std::string text;
};

tensormount_error out_of_memory = {TENSORMOUNT_OUT_OF_MEMORY, "out of memory; lower the memory option or free some"};

tensormount_error_kind KindOf(const std::exception& failure) {
  static_assert(static_cast<int>(tensormount::PublicErrorKind::kUsage) + TENSORMOUNT_ABSENT == TENSORMOUNT_USAGE);
  if (const auto* ours = dynamic_cast<const tensormount::Error*>(&failure)) {
    return static_cast<tensormount_error_kind>(static_cast<int>(PublicKindOf(ours->kind())) + TENSORMOUNT_ABSENT);
  }
  return dynamic_cast<const tensormount::Cancelled*>(&failure) != nullptr ? TENSORMOUNT_STOPPED : TENSORMOUNT_OTHER;
}

tensormount_error* Attempt(const auto& work) noexcept try {
  try {
    work();
    return nullptr;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {
    return new OwnedError(KindOf(failure), tensormount::Explain(failure, tensormount::PlainWording));
  }
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

std::stop_token TokenOf(const tensormount_stop* stop) {
  return stop != nullptr ? stop->source.get_token() : std::stop_token();
}

template <typename T>
const T* ItemAt(const std::vector<T>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

// Copies an array of the caller's structs, each `size` bytes long. The caller may have been compiled with an earlier or
// later tensormount.h, so `size` may differ from sizeof(T). If the caller's struct is shorter, the missing members are
// set to zero. If it is longer, this throws unless the extra bytes are zero.
template <typename T>
std::vector<T> StructsOf(const T* structs, size_t count, size_t size) {
  std::vector<T> own(count);
  for (size_t index = 0; index < count; ++index) {
    const std::span theirs(reinterpret_cast<const char*>(structs) + index * size, size);
    const size_t known = std::min(size, sizeof(T));
    std::memcpy(&own[index], theirs.data(), known);
    if (std::ranges::all_of(theirs.subspan(known), [](char byte) { return byte == 0; })) continue;
    throw tensormount::Error(tensormount::kUnsupported, "libtensormount " TENSORMOUNT_VERSION,
                             "the program uses a struct's member that this version lacks", "update the library");
  }
  return own;
}

tensormount_error* Open(const char* source, const char* const* options, bool needs_model, tensormount_stop* stop,
                        tensormount_model** model) {
  *model = nullptr;
  return Attempt([&] {
    const tensormount::Settings settings = tensormount::ParseSettings(tensormount::StringsOf(options), source);
    *model = new tensormount_model(source, settings, needs_model, TokenOf(stop));
  });
}

}  // namespace

int tensormount_api_version(void) { return TENSORMOUNT_API_VERSION; }

const char* tensormount_version(void) { return TENSORMOUNT_VERSION; }

void tensormount_error_free(tensormount_error* error) {
  if (error != &out_of_memory) delete static_cast<OwnedError*>(error);
}

tensormount_error* tensormount_stop_new(tensormount_stop** stop) {
  return Attempt([&] { *stop = new tensormount_stop; });
}

void tensormount_stop_request(tensormount_stop* stop) {
  if (stop != nullptr) stop->source.request_stop();
}

void tensormount_stop_free(tensormount_stop* stop) { delete stop; }

void tensormount_stop_progress(const tensormount_stop* stop, uint64_t* done, uint64_t* total) {
  *done = stop != nullptr ? stop->job.done_bytes.load() : 0;
  *total = stop != nullptr ? stop->job.total_bytes.load() : 0;
}

tensormount_error* tensormount_open(const char* source, const char* const* options, tensormount_stop* stop,
                                    tensormount_model** model) {
  return Open(source, options, true, stop, model);
}

tensormount_error* tensormount_open_tree(const char* source, const char* const* options, tensormount_stop* stop,
                                         tensormount_model** model) {
  return Open(source, options, false, stop, model);
}

void tensormount_close(tensormount_model* model) {
  if (model != nullptr && model->is_ours()) delete model;
}

const tensormount_summary* tensormount_describe(const tensormount_model* model) { return &model->summary(); }

const tensormount_tensor* tensormount_tensor_at(const tensormount_model* model, size_t index) {
  return ItemAt(model->tensors(), index);
}

const tensormount_metadata* tensormount_metadata_at(const tensormount_model* model, size_t index) {
  return ItemAt(model->metadata(), index);
}

const tensormount_skipped* tensormount_skipped_at(const tensormount_model* model, size_t index) {
  return ItemAt(model->skipped(), index);
}

tensormount_error* tensormount_find_tensor(const tensormount_model* model, const char* name, size_t* index) {
  return Attempt([&] { *index = model->FindTensor(name); });
}

tensormount_error* tensormount_file_at(const tensormount_model* model, size_t index, const tensormount_file** file) {
  *file = nullptr;
  return Attempt([&] { *file = ItemAt(model->files(), index); });
}

tensormount_error* tensormount_find_entry(const tensormount_model* model, const char* path,
                                          const tensormount_entry** entry) {
  *entry = nullptr;
  return Attempt([&] { *entry = model->entries().Find(path); });
}

tensormount_error* tensormount_find_configuration(const tensormount_model* model, const tensormount_entry** entry) {
  *entry = nullptr;
  return Attempt([&] { *entry = model->FindConfiguration(); });
}

tensormount_error* tensormount_entry_at(const tensormount_model* model, const tensormount_entry* directory,
                                        size_t position, const tensormount_entry** entry) {
  // Read the index before clearing `*entry`. The caller may use one variable for both `directory` and `*entry`.
  const size_t index = directory->index;
  *entry = nullptr;
  return Attempt([&] { *entry = model->entries().At(index, position); });
}

tensormount_error* tensormount_read_sized(const tensormount_model* model, const tensormount_range* ranges, size_t count,
                                          tensormount_stop* stop, size_t range_size) {
  return Attempt([&] { model->Read(StructsOf(ranges, count, range_size), TokenOf(stop)); });
}

// tensormount_read is normally a macro that also passes sizeof(tensormount_range). This real function exists for
// callers that need a function pointer or use dlsym. Those callers pass no size, so we assume that `strides` is the
// struct's last member.
tensormount_error*(tensormount_read)(const tensormount_model* model, const tensormount_range* ranges, size_t count,
                                     tensormount_stop* stop) {
  return tensormount_read_sized(model, ranges, count, stop,
                                offsetof(tensormount_range, strides) + sizeof ranges->strides);
}

const char* tensormount_take_warning(tensormount_model* model) { return model->TakeWarning(); }

tensormount_error* tensormount_save_sized(const char* path, const tensormount_array* arrays, size_t count,
                                          const tensormount_save_options* options, tensormount_stop* stop,
                                          tensormount_saved** saved, size_t array_size, size_t options_size) {
  if (saved != nullptr) *saved = nullptr;
  return Attempt([&] {
    const tensormount_save_options own =
        options != nullptr ? StructsOf(options, 1, options_size).front() : tensormount_save_options();
    tensormount::Job unwatched;
    std::unique_ptr<tensormount::Saved> result =
        tensormount::Save(path, StructsOf(arrays, count, array_size), own, stop != nullptr ? stop->job : unwatched);
    if (saved != nullptr) *saved = result.release();
  });
}

void tensormount_saved_free(tensormount_saved* saved) { delete static_cast<tensormount::Saved*>(saved); }
