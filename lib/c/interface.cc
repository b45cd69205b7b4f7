// The boundary: no exception goes further.
#include "c/model.h"

struct tensormount_stop {
  std::stop_source source;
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

tensormount_error* tensormount_open(const char* source, const char* const* options, tensormount_stop* stop,
                                    tensormount_model** model) {
  *model = nullptr;
  return Attempt([&] {
    std::vector<std::string> lists;
    for (; options != nullptr && *options != nullptr; ++options) lists.emplace_back(*options);
    *model = new tensormount_model(source, tensormount::ParseSettings(lists, source), TokenOf(stop));
  });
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

tensormount_error* tensormount_read(const tensormount_model* model, const tensormount_range* ranges, size_t count,
                                    tensormount_stop* stop) {
  return Attempt([&] { model->Read({ranges, count}, TokenOf(stop)); });
}

const char* tensormount_take_warning(tensormount_model* model) { return model->TakeWarning(); }
