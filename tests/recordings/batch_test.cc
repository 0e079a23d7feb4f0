#include <algorithm>
#include <map>

#include "base/worker_pool.h"
#include "parley/transcribe.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley {
namespace {

using test::Fails;
using ::testing::ElementsAre;

constexpr int kRate = 1000;
constexpr char kRefusedSample = 13;

struct Counts {
  int opened = 0;
  int open = 0;
  int most_open = 0;
};

// Answers on another thread. Its one word is the number of samples that it has been given.
class CountingStream final : public SpeechStream {
 public:
  CountingStream(Counts& counts, Executor& executor) : counts_(counts), executor_(executor) {
    ++counts_.opened;
    counts_.most_open = std::max(counts_.most_open, ++counts_.open);
  }
  ~CountingStream() override { --counts_.open; }

  void PushAsync(AudioChunk chunk, Callback done) override {
    if (!chunk.samples.empty() && chunk.samples.back() == kRefusedSample * 256) {
      return std::move(done)(absl::InvalidArgumentError("refused"));
    }
    samples_ += chunk.samples.size();
    // An utterance without words, as silence gives.
    std::vector<Transcript> results = {{.final = true, .warnings = {"quiet"}}};
    if (chunk.last) results.push_back({.final = true, .text = std::to_string(samples_)});
    executor_.Post(WorkClass::kFiles,
                   [done = std::move(done), results]() mutable { std::move(done)(results); });
  }
  void Cancel() override {}

 private:
  Counts& counts_;
  Executor& executor_;
  size_t samples_ = 0;
};

class FileBatchTest : public ::testing::Test, public Recognizer, public FileListener {
 protected:
  const RecognizerInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    EXPECT_EQ(options.sample_rate, kRate);
    EXPECT_EQ(options.work_class, WorkClass::kFiles);
    return std::make_unique<CountingStream>(counts_, pool_);
  }

  // Sun's AU format, with 8-bit samples and no declared length.
  void AddFile(const std::string& samples) {
    using namespace std::string_literals;
    const std::string header = ".snd\0\0\0\x18\xff\xff\xff\xff\0\0\0\2\0\0\x03\xe8\0\0\0\1"s;
    files_.push_back(dir_.Write(std::to_string(files_.size()), header + samples));
  }

  absl::Status OnTranscript(size_t file, int, const Transcript& transcript) override {
    texts_[file].push_back(transcript.text);
    return absl::OkStatus();
  }
  absl::Status OnProgress(double seconds, double fraction) override {
    size_t oldest = 0;
    while (results_.contains(oldest)) ++oldest;
    most_ahead_ = std::max(most_ahead_, counts_.opened - static_cast<int>(oldest));
    EXPECT_GE(seconds, std::exchange(seconds_, seconds));
    fraction_ = fraction;
    return absl::OkStatus();
  }
  absl::Status OnEnd(size_t file, const FileResult& result) override {
    EXPECT_TRUE(results_.emplace(file, result).second);
    return answer_;
  }

  std::vector<Recording> Recordings() const {
    std::vector<Recording> recordings;
    std::ranges::transform(files_, std::back_inserter(recordings), Recording::File);
    return recordings;
  }

  absl::Status Transcribe(const TranscribeOptions& options) {
    return TranscribeFiles(*this, Recordings(), options, *this);
  }

  std::map<size_t, std::vector<std::string>> texts_;
  double seconds_ = 0;
  double fraction_ = 0;
  std::map<size_t, FileResult> results_;
  int most_ahead_ = 0;
  absl::Status answer_;
  test::TempDir dir_;
  std::vector<std::string> files_;
  Counts counts_;
  RecognizerInfo info_;
  WorkerPool pool_{1};
};

TEST_F(FileBatchTest, ReportsEveryFileWithinItsLimits) {
  std::vector<int> lengths = {4000 * kRate};  // the others finish long before it
  for (int i = 0; i < 40; ++i) lengths.push_back(i * 500);
  for (const int length : lengths) AddFile(std::string(length, 1));
  ASSERT_EQ(Transcribe({.max_open_files = 4, .max_files_ahead = 10}), absl::OkStatus());
  ASSERT_EQ(results_.size(), lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i) {
    EXPECT_EQ(results_[i].duration, 1.0 * lengths[i] / kRate);
    EXPECT_THAT(results_[i].warnings, ElementsAre(files_[i] + ": quiet"));
    EXPECT_THAT(texts_[i], ElementsAre(std::to_string(lengths[i])));
  }
  EXPECT_EQ(seconds_, 4390);
  EXPECT_NEAR(fraction_, 1, 0.1);
  EXPECT_EQ(most_ahead_, 10);
  EXPECT_THAT(counts_.most_open, ::testing::AnyOf(2, 3, 4));
  EXPECT_EQ(counts_.open, 0);
}

TEST_F(FileBatchTest, AFailureEndsItsFileAlone) {
  files_.emplace_back("missing");
  AddFile(std::string(20 * kRate, 1) + std::string(20 * kRate, kRefusedSample));
  AddFile(std::string(60 * kRate, 1));
  ASSERT_EQ(Transcribe({}), absl::OkStatus());
  EXPECT_THAT(results_[0].status, Fails(absl::StatusCode::kNotFound, "missing"));
  EXPECT_THAT(results_[1].status,
              Fails(absl::StatusCode::kInvalidArgument, files_[1] + ": refused"));
  EXPECT_THAT(texts_[2], ElementsAre("60000"));
}

TEST_F(FileBatchTest, GivesWholeResultsInOrder) {
  AddFile(std::string(400 * kRate, 1));
  files_.emplace_back("missing");
  std::vector<Recording> recordings = Recordings();
  recordings.push_back(Recording::Samples({kRate, std::vector<float>(9500)}));
  recordings.push_back(Recording::Samples({0, {}}));
  std::vector<std::string> seen;
  const auto note = [&](const absl::StatusOr<Transcription>& result) {
    seen.push_back(result.ok() ? result->text : absl::StatusCodeToString(result.status().code()));
    return absl::OkStatus();
  };
  ASSERT_EQ(TranscribeMany(*this, std::move(recordings), {}, note), absl::OkStatus());
  EXPECT_THAT(seen, ElementsAre("400000", "NOT_FOUND", "9500", "INVALID_ARGUMENT"));
}

TEST_F(FileBatchTest, StopsWhenTheListenerFails) {
  AddFile("");
  AddFile(std::string(400 * kRate, 1));
  answer_ = absl::DataLossError("full");
  EXPECT_THAT(Transcribe({}), Fails(absl::StatusCode::kDataLoss, "full"));
  EXPECT_EQ(results_.size(), 1);
  EXPECT_EQ(counts_.open, 0);
}

}  // namespace
}  // namespace parley
