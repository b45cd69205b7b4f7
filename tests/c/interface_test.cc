#include <sys/wait.h>

#include <thread>

#include "c/tensormount.h"
#include "support/support.h"

namespace tensormount {
namespace {

// The kind of failure, or 0.
int Outcome(tensormount_error* error) {
  const int kind = error != nullptr ? error->kind : 0;
  tensormount_error_free(error);
  return kind;
}

class CInterface : public test::WithFolder {
 protected:
  static constexpr uint64_t kRows = 3000;
  static constexpr uint64_t kColumns = 1001;

  void SetUp() override {
    std::string header = R"({"__metadata__": {"k": "v"},
                             "w": {"dtype": "U8", "shape": [3000, 1001], "data_offsets": [0, 3003000]}})";
    header.resize(248, ' ');
    const Path path = Write("m.gz", test::Deflated(std::string("\xF8\0\0\0\0\0\0\0", 8) + header + bytes_, 31));
    const std::array<const char*, 2> options = {"memory=2M,threads=3", nullptr};
    ASSERT_EQ(Outcome(tensormount_open(path.c_str(), options.data(), nullptr, &model_)), 0);
  }
  void TearDown() override { tensormount_close(model_); }

  int Read(const tensormount_range& range, tensormount_stop* stop = nullptr) const {
    return Outcome(tensormount_read(model_, &range, 1, stop));
  }
  tensormount_model* model() const { return model_; }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_ = test::Noise(kRows * kColumns);
  tensormount_model* model_ = nullptr;
};

TEST_F(CInterface, TakesRangesFromALaterHeaderUnlessTheyUseWhatIsNew) {
  struct LaterRange {
    tensormount_range known;
    uint64_t added;
  };
  std::array<char, 2> read{};
  std::array<LaterRange, 2> ranges = {LaterRange{{.offset = 5, .size = 1, .buffer = read.data()}},
                                      LaterRange{{.offset = 9, .size = 1, .buffer = &read[1]}}};
  const auto outcome = [&] {
    return Outcome(tensormount_read_sized(model(), &ranges[0].known, 2, nullptr, sizeof(LaterRange)));
  };
  EXPECT_EQ(outcome(), 0);
  EXPECT_THAT(read, testing::ElementsAre(bytes()[5], bytes()[9]));
  ranges[1].added = 1;
  EXPECT_EQ(outcome(), TENSORMOUNT_UNSUPPORTED);
  read = {};
  EXPECT_EQ(Outcome((tensormount_read)(model(), &ranges[0].known, 1, nullptr)), 0);
  EXPECT_EQ(read[0], bytes()[5]);
}

TEST_F(CInterface, WalksAndReadsTheTree) {
  const tensormount_entry* tensors = nullptr;
  const tensormount_entry* entry = nullptr;
  ASSERT_EQ(Outcome(tensormount_find_entry(model(), "/tensors/", &tensors)), 0);
  ASSERT_EQ(Outcome(tensormount_entry_at(model(), tensors, 0, &entry)), 0);
  EXPECT_STREQ(entry->path.data, "tensors/w");
  std::string read(entry->size, 0);
  EXPECT_EQ(Read({.subject = TENSORMOUNT_ENTRY, .index = entry->index, .size = read.size(), .buffer = read.data()}), 0);
  EXPECT_EQ(read, bytes());
  EXPECT_EQ(Read({.subject = TENSORMOUNT_ENTRY, .index = tensors->index, .size = 1, .buffer = read.data()}),
            TENSORMOUNT_USAGE);
  EXPECT_EQ(Outcome(tensormount_entry_at(model(), tensors, 1, &entry)), 0);
  EXPECT_EQ(entry, nullptr);
}

TEST_F(CInterface, SavesAPackThatOpens) {
  const std::array<uint64_t, 2> shape = {kRows, kColumns};
  tensormount_array array{{"wide", 1}, "U8", shape.size(), shape.data(), bytes().data(), bytes().size()};
  const std::array<tensormount_text, 2> pair = {tensormount_text{"k", 1}, tensormount_text{"v", 1}};
  const tensormount_save_options options{.metadata = pair.data(), .metadata_count = 1, .parity = 5};
  const Path path = Write("saved.tmpack", "old");
  tensormount_saved* saved = nullptr;
  ASSERT_EQ(Outcome(tensormount_save(path.c_str(), &array, 1, &options, nullptr, &saved)), 0);
  EXPECT_EQ(saved->stored_size, std::filesystem::file_size(path));
  EXPECT_EQ(saved->warnings[0], nullptr);
  tensormount_saved_free(saved);

  --array.size;
  EXPECT_EQ(Outcome(tensormount_save(path.c_str(), &array, 1, nullptr, nullptr, nullptr)), TENSORMOUNT_USAGE);
  tensormount_model* packed = nullptr;
  ASSERT_EQ(Outcome(tensormount_open(path.c_str(), nullptr, nullptr, &packed)), 0);
  std::string read(bytes().size(), 0);
  const tensormount_range all{.size = read.size(), .buffer = read.data()};
  EXPECT_EQ(Outcome(tensormount_read(packed, &all, 1, nullptr)), 0);
  EXPECT_EQ(read, bytes());
  EXPECT_STREQ(tensormount_tensor_at(packed, 0)->name.data, "w");
  EXPECT_STREQ(tensormount_metadata_at(packed, 0)->value.data, "v");
  tensormount_close(packed);
}

TEST_F(CInterface, DescribesTheModel) {
  EXPECT_STREQ(tensormount_describe(model())->format, "safetensors");
  const tensormount_tensor* tensor = tensormount_tensor_at(model(), 0);
  EXPECT_STREQ(tensor->name.data, "w");
  EXPECT_STREQ(tensor->dtype, "U8");
  EXPECT_THAT(std::vector(tensor->shape, tensor->shape + tensor->rank), testing::ElementsAre(kRows, kColumns));
  EXPECT_STREQ(tensormount_metadata_at(model(), 0)->value.data, "v");
  EXPECT_EQ(tensormount_tensor_at(model(), 1), nullptr);
  EXPECT_EQ(tensormount_skipped_at(model(), 0), nullptr);
  const tensormount_file* file = nullptr;
  ASSERT_EQ(Outcome(tensormount_file_at(model(), 0, &file)), 0);
  EXPECT_STREQ(file->path.data, "m.gz");
}

TEST_F(CInterface, ManyThreadsReadRunsOnAGrid) {
  std::vector<std::jthread> threads;
  for (const uint64_t run : {1, 6, 400, 1001}) {
    threads.emplace_back([this, run] {
      const uint64_t count = kRows / 2;
      const uint64_t stride = 2 * kColumns;
      std::string expected;
      for (uint64_t row = 0; row < count; ++row) expected += bytes().substr(kColumns + row * stride, run);
      std::string found(expected.size(), '?');
      EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 0, kColumns, run, found.data(), 1, &count, &stride}), 0);
      EXPECT_TRUE(found == expected);
    });
  }
}

TEST_F(CInterface, RefusesWhatIsOutOfBounds) {
  std::array<char, 2> buffer{};
  const uint64_t two = 2;
  const uint64_t far = UINT64_MAX;
  EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 1, 0, 1, buffer.data()}), TENSORMOUNT_USAGE);
  EXPECT_EQ(Read({TENSORMOUNT_FILE, 1, 0, 1, buffer.data()}), TENSORMOUNT_USAGE);
  EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 0, kRows * kColumns - 1, 2, buffer.data()}), TENSORMOUNT_USAGE);
  EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 0, far, 2, buffer.data()}), TENSORMOUNT_USAGE);
  EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 0, 1, 1, buffer.data(), 1, &two, &far}), TENSORMOUNT_USAGE);
  size_t index = 0;
  EXPECT_EQ(Outcome(tensormount_find_tensor(model(), "x", &index)), TENSORMOUNT_ABSENT);
}

TEST_F(CInterface, AStopEndsOnlyTheCallsThatWereGivenIt) {
  tensormount_stop* stop = nullptr;
  ASSERT_EQ(Outcome(tensormount_stop_new(&stop)), 0);
  tensormount_stop_request(stop);
  std::string found(bytes().size(), '?');
  EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 0, 0, found.size(), found.data()}, stop), TENSORMOUNT_STOPPED);
  tensormount_stop_free(stop);
  EXPECT_EQ(Read({TENSORMOUNT_TENSOR, 0, 0, found.size(), found.data()}), 0);
  EXPECT_TRUE(found == bytes());
}

TEST_F(CInterface, AForkedChildIsRefused) {
  const pid_t child = fork();
  if (char byte = 0; child == 0) _exit(Read({TENSORMOUNT_TENSOR, 0, 0, 1, &byte}));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), TENSORMOUNT_USAGE);
}

}  // namespace
}  // namespace tensormount
