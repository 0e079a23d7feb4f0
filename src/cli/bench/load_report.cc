#include "cli/bench/load_report.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "cli/common/seconds.h"

namespace parley::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kRow[] = "%7s %10s %25s %25s %7s %7s %6s\n";

double Throughput(const LoadResult& result) {
  return result.seconds > 0 ? result.audio_seconds / result.seconds : 0;
}

double Throughput(const TokenMeter& meter) {
  return meter.tokens / ToSeconds(meter.until - meter.from);
}

double ChunkMs(const LoadOptions& options) {
  return 1000.0 * options.chunk_samples / options.sample_rate;
}

std::string Cell(const LatencyHistogram& latencies) {
  if (latencies.count() == 0) return "-";
  return absl::StrFormat("%.1f / %.1f / %.1f", latencies.PercentileMs(50),
                         latencies.PercentileMs(95), latencies.PercentileMs(99));
}

Json ToJson(const LatencyHistogram& latencies) {
  const auto at = [&](int percent) {
    return latencies.count() > 0 ? Json(latencies.PercentileMs(percent)) : Json();
  };
  return {{"count", latencies.count()},
          {"p50", at(50)},
          {"p95", at(95)},
          {"p99", at(99)},
          {"max", at(100)}};
}

Json ToJson(const LoadReport::Run& run) {
  const LoadResult& result = run.result;
  Json json = {{"streams", result.streams},        {"seconds", result.seconds},
               {"throughput", Throughput(result)}, {"partial_ms", ToJson(result.partial)},
               {"final_ms", ToJson(result.final)}, {"send_lag_ms", ToJson(result.send_lag)},
               {"errors", result.errors},          {"refusal_ms", ToJson(result.refusal)}};
  if (result.errors > 0) json["first_error"] = result.first_error;
  if (run.accuracy) {
    json["wer"] = {{"percent", run.accuracy->counts.percent()},
                   {"errors", run.accuracy->counts.errors()},
                   {"words", run.accuracy->counts.words},
                   {"recordings", run.accuracy->recordings}};
  }
  return json;
}

}  // namespace

std::string FormatLoadHeading(const LoadReport& report) {
  return absl::StrFormat("%s, in chunks of %g ms\n",
                         report.options.real_time ? "Real time" : "Flat out",
                         ChunkMs(report.options)) +
         absl::StrFormat(kRow, "streams", "audio s/s", "partial p50/p95/p99, ms",
                         "final p50/p95/p99, ms", "finals", "errors", "WER, %");
}

std::string FormatLoadRow(const LoadReport::Run& run) {
  const LoadResult& result = run.result;
  return absl::StrFormat(
      kRow, std::to_string(result.streams), absl::StrFormat("%.1f", Throughput(result)),
      Cell(result.partial), Cell(result.final), std::to_string(result.final.count()),
      std::to_string(result.errors),
      run.accuracy ? absl::StrFormat("%.2f", run.accuracy->counts.percent()) : "-");
}

std::string FormatLoadJson(const LoadReport& report) {
  Json json = {{"model", report.model},
               {"pace", report.options.real_time ? "real-time" : "flat-out"},
               {"chunk_ms", ChunkMs(report.options)},
               {"runs", Json::array()}};
  for (const LoadReport::Run& run : report.runs) json["runs"].push_back(ToJson(run));
  if (report.latency_bound_ms) {
    json["latency_bound_ms"] = *report.latency_bound_ms;
    json["most_streams"] = report.most_streams;
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string FormatLoadText(const LanguageLoadReport& report) {
  constexpr char kColumns[] = "%8s %9s %28s %28s %8s %7s\n";
  const LanguageLoadOptions& options = report.options;
  const TokenMeter& meter = report.result.meter;
  return absl::StrFormat("Prompts of %d words, %d of them shared; answers of %d tokens\n",
                         options.shared_words + options.prompt_words, options.shared_words,
                         options.max_tokens) +
         absl::StrFormat(kColumns, "sessions", "tokens/s", "first token p50/p95/p99, ms",
                         "next token p50/p95/p99, ms", "answers", "errors") +
         absl::StrFormat(kColumns, std::to_string(options.sessions),
                         absl::StrFormat("%.1f", Throughput(meter)), Cell(meter.first_token),
                         Cell(meter.between_tokens), std::to_string(meter.answers),
                         std::to_string(report.result.errors));
}

std::string FormatLoadJson(const LanguageLoadReport& report) {
  const TokenMeter& meter = report.result.meter;
  Json run = {{"sessions", report.options.sessions},
              {"seconds", ToSeconds(report.options.duration)},
              {"tokens_per_second", Throughput(meter)},
              {"first_token_ms", ToJson(meter.first_token)},
              {"inter_token_ms", ToJson(meter.between_tokens)},
              {"answers", meter.answers},
              {"errors", report.result.errors}};
  if (report.result.errors > 0) run["first_error"] = report.result.first_error;
  const Json json = {{"model", report.model},
                     {"prompt_words", report.options.prompt_words},
                     {"shared_words", report.options.shared_words},
                     {"max_tokens", report.options.max_tokens},
                     {"runs", Json::array({run})}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace parley::cli
