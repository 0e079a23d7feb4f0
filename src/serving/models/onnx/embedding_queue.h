// The texts that wait for a sentence encoder. Requests take turns, a short slice each, and a slice
// is filled up with any request's texts that fit.
#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "embedding/sentence_encoder.h"
#include "serving/model.h"
#include "serving/models/onnx/onnx_backend.h"

namespace parley::serving {

// Thread-safe. It must be owned by a shared_ptr, which its tasks share.
class EmbeddingQueue : public std::enable_shared_from_this<EmbeddingQueue> {
 public:
  EmbeddingQueue(const Model& model, embedding::SentenceEncoder encoder,
                 OnnxBackendOptions options);

  // A refusal may be given before this returns.
  void Submit(Request request, Reply reply);

 private:
  struct Job;
  using JobPtr = std::shared_ptr<Job>;
  struct Row {
    JobPtr job;
    size_t index = 0;
  };
  // Somebody waits for a query, whereas documents are like a recording.
  struct Lane {
    WorkClass work_class;
    std::list<JobPtr> jobs;  // those with rows that have not begun
    bool posted = false;     // a task has yet to choose its slice
    int running = 0;
  };

  void Tokenize(const JobPtr& job);
  void Work(Lane& lane);
  void OnEncoded(const std::vector<Row>& rows, Clock::Time began,
                 embedding::SentenceEncoder::Results results);
  void Finish(Job& job);

  // These need mutex_.
  absl::Status Admit(size_t bytes);
  std::vector<Row> Choose(Lane& lane);
  bool HasWorker(const Lane& lane) const;
  void Schedule();

  const std::string name_;
  const int instances_;
  const std::shared_ptr<Statistics> statistics_;
  const embedding::SentenceEncoder encoder_;
  const OnnxBackendOptions options_;

  std::mutex mutex_;  // guards what follows
  std::array<Lane, 2> lanes_{Lane{WorkClass::kInteractive}, Lane{WorkClass::kFiles}};
  size_t jobs_ = 0;
  size_t bytes_ = 0;
  double slice_tokens_;
};

}  // namespace parley::serving
