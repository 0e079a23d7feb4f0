// One run of streams against a server. Each stream plays recordings one after another, a sequence
// for each.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "cli/bench/latency_histogram.h"
#include "cli/bench/load_stream.h"

namespace parley::cli {

using Samples = std::shared_ptr<const std::vector<float>>;

struct LoadOptions {
  int streams = 1;
  // In real time, a chunk is due when its last sample has been spoken, whatever the server does.
  // Flat out, a whole recording is due when the stream's previous one has its final result.
  bool real_time = true;
  bool partials = true;
  int sample_rate = 16000;
  size_t chunk_samples = 3200;
  // Streams start within the first half of the warm-up, and the measurement follows it.
  Clock::Duration warmup = std::chrono::seconds(5);
  Clock::Duration duration = std::chrono::seconds(30);
  // In real time, a final result that is this late ends the run.
  Clock::Duration timeout = std::chrono::seconds(10);
};

struct LoadResult {
  int streams = 0;
  // Less than LoadOptions::duration if the run ended early.
  double seconds = 0;
  // The audio that was answered within those seconds.
  double audio_seconds = 0;
  // Latencies run from when a chunk was due, not from when it was sent. An unanswered last chunk
  // counts with the time that it has waited.
  LatencyHistogram partial;
  LatencyHistogram final;
  // The time until a refused recording's first chunk gets UNAVAILABLE, warm-up included.
  LatencyHistogram refusal;
  // How late this process was in handing chunks to gRPC.
  LatencyHistogram send_lag;
  // Recordings that were refused or not answered, and lost streams, warm-up included.
  int64_t errors = 0;
  std::string first_error;
  // The first final text of each recording that was played to its end, by its index.
  std::map<size_t, std::string> texts;
};

// Starts the stream of that index.
using StreamStarter =
    std::function<absl::StatusOr<std::unique_ptr<LoadStream>>(size_t, LoadStream::Handlers)>;

// Calls `done` once, on any thread, within warmup + duration + timeout + one chunk. There must be
// a recording, and none may be empty.
absl::Status StartLoad(Clock& clock, const StreamStarter& start_stream,
                       std::vector<Samples> recordings, const LoadOptions& options,
                       std::function<void(LoadResult)> done);

}  // namespace parley::cli
