#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/language_load.h"
#include "cli/bench/load_run.h"

namespace parley::cli {

struct LoadReport {
  struct Accuracy {
    int64_t errors = 0;
    int64_t words = 0;
    int64_t recordings = 0;
  };
  struct Run {
    LoadResult result;
    std::optional<Accuracy> accuracy;
  };
  struct Search {
    double bound_ms = 0;
    int most_streams = 0;
  };

  std::string model;
  LoadOptions options;
  std::vector<Run> runs;
  std::optional<Search> search;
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
