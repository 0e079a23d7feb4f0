#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "serving/readings.h"

namespace parley::frontend {

// Gathers samples into their families, and writes Prometheus's text format.
class Exposition {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Sets the labels of the samples that follow.
  void SetLabels(Labels labels) { labels_ = std::move(labels); }

  void AddCounter(std::string_view name, std::string_view help, double value, Labels more = {});
  void AddGauge(std::string_view name, std::string_view help, double value);
  void AddHistogram(std::string_view name, std::string_view help, const serving::Histogram& values);

  std::string Text() const;

 private:
  prometheus::ClientMetric& Add(std::string_view name, std::string_view help,
                                prometheus::MetricType type);

  Labels labels_;
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace parley::frontend
