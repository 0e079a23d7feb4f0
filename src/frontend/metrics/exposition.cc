#include "frontend/metrics/exposition.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>

namespace parley::frontend {

using prometheus::MetricType;

prometheus::ClientMetric& Exposition::Add(std::string_view name, std::string_view help,
                                          MetricType type) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end()) {
    family = families_.insert(family, {std::string(name), std::string(help), type});
  }
  prometheus::ClientMetric& sample = family->metric.emplace_back();
  sample.label = labels_;
  return sample;
}

void Exposition::AddCounter(std::string_view name, std::string_view help, double value,
                            Labels more) {
  prometheus::ClientMetric& sample = Add(name, help, MetricType::Counter);
  sample.counter.value = value;
  for (auto& label : more) sample.label.push_back(std::move(label));
  std::sort(sample.label.begin(), sample.label.end());
}

void Exposition::AddGauge(std::string_view name, std::string_view help, double value) {
  Add(name, help, MetricType::Gauge).gauge.value = value;
}

void Exposition::AddHistogram(std::string_view name, std::string_view help,
                              const serving::Histogram& values) {
  auto& histogram = Add(name, help, MetricType::Histogram).histogram;
  histogram.sample_sum = values.sum;
  for (size_t i = 0; i < values.counts.size(); ++i) {
    histogram.sample_count += values.counts[i];
    histogram.bucket.push_back(
        {histogram.sample_count,
         i < values.bounds.size() ? values.bounds[i] : std::numeric_limits<double>::infinity()});
  }
}

std::string Exposition::Text() const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_);
}

}  // namespace parley::frontend
