#include "frontend/metrics/routes.h"

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/memory_budget.h"
#include "devices/devices.h"
#include "frontend/common/refusals.h"
#include "frontend/common/valid_utf8.h"
#include "frontend/metrics/exposition.h"
#include "frontend/metrics/machine.h"

namespace parley::frontend {
namespace {

using serving::Statistics;

constexpr auto kBatchSizes = std::to_array<double>({1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256});

const char* ReasonOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  if (code == kCancelled) return "CANCELED";
  if (code == kUnavailable || code == kResourceExhausted || code == kDeadlineExceeded) {
    return "REJECTED";
  }
  return code == kInternal || code == kUnknown || code == kDataLoss ? "BACKEND" : "OTHER";
}

void AddRequests(const Statistics::Totals& totals, Exposition& out) {
  out.AddCounter("nv_inference_request_success", "Requests that succeeded", totals.success.count);
  out.AddCounter("parley_jobs_total", "Streams, sessions and lone requests that began",
                 totals.jobs);
  std::map<std::string, uint64_t> failures = {
      {"BACKEND", 0}, {"CANCELED", 0}, {"OTHER", 0}, {"REJECTED", 0}};
  for (const auto& [code, count] : totals.failures_by_code) failures[ReasonOf(code)] += count;
  for (const auto& [reason, count] : failures) {
    out.AddCounter("nv_inference_request_failure", "Requests that failed", count,
                   {{"reason", reason}});
  }
  out.AddCounter("nv_inference_count", "Items in the requests that succeeded", totals.items);
  out.AddGauge("nv_inference_pending_request_count", "Requests that wait or run",
               totals.arrivals - totals.success.count - totals.failure.count);

  const auto add_time = [&](const char* name, const char* what, const Statistics::Total& total) {
    out.AddCounter(absl::StrCat("nv_inference_", name, "_duration_us"),
                   absl::StrCat("Microseconds that successful requests spent ", what),
                   total.time / std::chrono::microseconds(1));
  };
  add_time("request", "in all", totals.success);
  add_time("queue", "waiting", totals.queue);
  add_time("compute_input", "on their inputs", totals.compute.input);
  add_time("compute_infer", "in the model", totals.compute.infer);
  add_time("compute_output", "on their outputs", totals.compute.output);

  serving::Histogram sizes(kBatchSizes);
  uint64_t executions = 0;
  for (const auto& [size, batches] : totals.batches) {
    sizes.Add(size, batches.infer.count);
    executions += batches.infer.count;
  }
  out.AddCounter("nv_inference_exec_count", "Batches that the model ran", executions);
  out.AddHistogram("parley_batch_size", "Items, streams or sessions in a batch", sizes);
}

void AddSpeech(const serving::SpeechReadings& speech, Exposition& out) {
  out.AddGauge("parley_live_streams", "Open live audio streams", speech.live_streams);
  out.AddCounter("parley_audio_seconds_total", "Audio that was recognized", speech.audio_seconds);
  out.AddCounter("parley_narrowed_frames_total",
                 "Frames whose beam a full queue of the GPU's search has narrowed",
                 speech.narrowed_frames);
  out.AddHistogram("parley_stream_lag_seconds", "From a live chunk's arrival to its answer",
                   speech.lag);
  out.AddHistogram("parley_final_latency_seconds",
                   "From the arrival of the live chunk that ends an utterance to its final result",
                   speech.final_latency);
}

void AddLanguage(const serving::LanguageReadings& language, Exposition& out) {
  out.AddGauge("parley_kv_cache_used_bytes", "KV cache that holds tokens, kept prefixes included",
               language.cached_tokens * language.bytes_per_token);
  out.AddGauge("parley_kv_cache_total_bytes", "Size of the KV cache",
               language.cache_tokens * language.bytes_per_token);
  out.AddCounter("parley_prompt_tokens_total", "Tokens in the contexts of calls",
                 language.prompt_tokens);
  out.AddCounter("parley_prefix_hit_tokens_total", "Prompt tokens that the KV cache already held",
                 language.prefix_hit_tokens);
  out.AddCounter("parley_generated_tokens_total", "Tokens of answers", language.generated_tokens);
  out.AddHistogram("parley_time_to_first_token_seconds",
                   "From the start of a call to the first token of its answer",
                   language.first_token);
}

void AddModel(const serving::Model& model, Exposition& out) {
  const serving::ModelSpec& spec = model.spec();
  // One label that is not UTF-8 would make Prometheus drop the whole page.
  out.SetLabels({{"model", ValidUtf8(spec.name)}, {"version", absl::StrCat(spec.version)}});
  const Statistics::Totals totals = model.statistics().Read();
  AddRequests(totals, out);
  const serving::Readings& readings = totals.readings;
  out.AddGauge("nv_model_load_duration_secs", "How long the load took", readings.load_seconds);
  if (spec.decoupled) {
    out.AddHistogram("nv_inference_first_response_histogram_ms",
                     "From a request's arrival to its first response", readings.first_response_ms);
  }
  if (readings.speech) AddSpeech(*readings.speech, out);
  if (readings.language) AddLanguage(*readings.language, out);
}

absl::StatusOr<std::string> Scrape(const Site& site) {
  const serving::Service& service = site.service;
  Exposition out;
  out.AddGauge("parley_open_sequences", "Open streams, sessions and whole recordings",
               service.sequences.open_sequences());
  out.AddGauge("parley_max_sequences", "Limit on open sequences",
               service.sequences.limits().max_sequences);
  MemoryBudget& memory = MemoryBudget::Shared();
  out.AddGauge("parley_memory_used_bytes", "Memory that counts against the budget", memory.used());
  out.AddGauge("parley_memory_budget_bytes", "Memory at which new work is refused", memory.limit());
  for (const auto& [kind, count] : site.refusals.counts()) {
    out.AddCounter("parley_refused_requests_total", "Requests and sockets that ended in a refusal",
                   count,
                   {{"protocol", kind.protocol}, {"code", kind.code}, {"key", kind.key_label}});
  }
  AddMachineMetrics(out);
  for (const GpuMemoryUse& gpu : MeasureGpus()) {
    out.SetLabels({{"gpu_uuid", gpu.uuid}});
    out.AddGauge("nv_gpu_memory_total_bytes", "Memory of the GPU", gpu.total);
    out.AddGauge("nv_gpu_memory_used_bytes", "Memory of the GPU that is in use", gpu.used);
  }
  for (const serving::ModelHandle& model : service.models.All()) AddModel(*model, out);
  return out.Text();
}

}  // namespace

void AddMetricsRoutes(Router& router, Access access) {
  router.Add(
      "GET", "/metrics",
      [](const Exchange& exchange) {
        // In the most urgent class, since metrics matter most when the workers are overloaded.
        exchange->RunAside(
            [&site = exchange->site()] { return Scrape(site); },
            [exchange](absl::StatusOr<std::string> text) {
              if (!text.ok()) return exchange->Fail(text.status());
              exchange->Respond({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                                 .body = *std::move(text)});
            },
            WorkClass::kLiveAudio);
      },
      access);
}

}  // namespace parley::frontend
