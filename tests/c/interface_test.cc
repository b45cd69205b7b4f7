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
