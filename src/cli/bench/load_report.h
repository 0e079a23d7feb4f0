#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/language_load.h"
#include "cli/bench/load_run.h"
#include "cli/common/word_errors.h"

namespace parley::cli {

struct LoadReport {
  struct Accuracy {
    WordErrors counts;
    int64_t recordings = 0;
  };
  struct Run {
    LoadResult result;
    std::optional<Accuracy> accuracy;
  };

  std::string model;
  LoadOptions options;
  std::vector<Run> runs;
  std::optional<double> latency_bound_ms;  // set once a search has ended
  int most_streams = 0;
};

// The text form is a table, which is printed as it grows.
std::string FormatLoadHeading(const LoadReport& report);
std::string FormatLoadRow(const LoadReport::Run& run);

std::string FormatLoadJson(const LoadReport& report);

struct LanguageLoadReport {
  std::string model;
  LanguageLoadOptions options;
  LanguageLoadResult result;
};

std::string FormatLoadText(const LanguageLoadReport& report);
std::string FormatLoadJson(const LanguageLoadReport& report);

}  // namespace parley::cli
