#include "serving/batching/batch_runner.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley::serving {
namespace {

using Tensors = std::vector<Tensor>;

// Gives a tensor of dims `from` the dims `to`. Their variable sizes correspond in order.
void Reshape(const Shape& from, const Shape& to, bool batched, Tensor& tensor) {
  if (batched && tensor.shape.empty()) return;
  const Shape item(tensor.shape.begin() + (batched ? 1 : 0), tensor.shape.end());
  if (!ShapeFits(item, from)) return;
  tensor.shape.resize(batched ? 1 : 0);
  auto variable = from.begin();
  for (int64_t size : to) {
    if (size == -1) {
      variable = std::find(variable, from.end(), -1);
      size = item[variable++ - from.begin()];
    }
    tensor.shape.push_back(size);
  }
}

// A lone entry gives up its inputs. Several keep theirs, in case they have to run again.
Tensors JoinInputs(std::span<BatchEntry> entries) {
  if (entries.size() == 1) return std::move(entries[0].request.inputs);
  Tensors joined;
  for (const Tensor& first : entries[0].request.inputs) {
    Tensor& all = joined.emplace_back(Tensor{first.name, first.type, first.shape});
    all.shape[0] = 0;
    all.data.reserve(first.data.size() * entries.size());
    for (const BatchEntry& entry : entries) {
      all.shape[0] += entry.items;
      all.data += FindTensor(entry.request.inputs, first.name)->data;
    }
  }
  return joined;
}

// Removes the next `items` rows of `all` from `rest`.
std::string_view TakeRows(const Tensor& all, int items, std::string_view& rest) {
  const std::string_view start = rest;
  if (all.type == DataType::kBytes) {
    int64_t elements = items;
    for (const int64_t size : std::span(all.shape).subspan(1)) elements *= size;
    for (int64_t i = 0; i < elements; ++i) TakeBytesElement(rest);
  } else {
    rest.remove_prefix(all.data.size() / all.shape[0] * items);
  }
  return start.substr(0, start.size() - rest.size());
}

// Each entry's outputs, in the order of its names.
absl::StatusOr<std::vector<Tensors>> SplitOutputs(Tensors outputs,
                                                  std::span<const BatchEntry> entries, int items) {
  std::vector<Tensors> parts(entries.size());
  if (entries.size() == 1) {
    parts[0] = std::move(outputs);
    return parts;
  }
  for (size_t i = 0; i < entries.size(); ++i) parts[i].resize(entries[i].request.outputs.size());
  for (const Tensor& all : outputs) {
    if (all.shape.empty() || all.shape[0] != items) return absl::InternalError("cannot be split");
    std::string_view rest = all.data;
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::string_view rows = TakeRows(all, entries[i].items, rest);
      const std::vector<std::string>& names = entries[i].request.outputs;
      const auto name = std::ranges::find(names, all.name);
      if (name == names.end()) continue;
      Tensor& part = parts[i][name - names.begin()];
      part = {all.name, all.type, all.shape, std::string(rows)};
      part.shape[0] = entries[i].items;
    }
  }
  return parts;
}

absl::StatusOr<std::vector<Tensors>> Run(const BatchRunner& runner, std::span<BatchEntry> entries,
                                         Timing& timing) try {
  const ModelSpec& spec = runner.spec;
  const bool batched = spec.max_batch_size > 0;
  std::vector<std::string> names;
  for (BatchEntry& entry : entries) {
    for (const std::string& name : entry.request.outputs) AddOnce(name, names);
    timing.items += entry.items;
  }
  Tensors inputs = JoinInputs(entries);
  for (Tensor& input : inputs) {
    const TensorSpec* declared = FindTensor(spec.inputs, input.name);
    if (declared && declared->reshape) Reshape(declared->dims, *declared->reshape, batched, input);
  }
  timing.input = runner.clock->Now() - timing.began;

  PARLEY_ASSIGN_OR_RETURN(Tensors outputs, runner.compute(inputs, names));
  timing.infer = runner.clock->Now() - timing.began - timing.input;
  for (Tensor& output : outputs) {
    const TensorSpec* declared = FindTensor(spec.outputs, output.name);
    if (declared && declared->reshape) Reshape(*declared->reshape, declared->dims, batched, output);
  }
  return SplitOutputs(std::move(outputs), entries, timing.items);
} catch (const std::exception& error) {
  return absl::InternalError(
      absl::StrCat("model ", Quote(runner.spec.name), " failed: ", error.what()));
}

}  // namespace

void BatchRunner::operator()(std::span<BatchEntry> entries) const {
  Timing timing{.began = clock->Now(), .items = 0};
  absl::StatusOr<std::vector<Tensors>> parts = Run(*this, entries, timing);
  if (!parts.ok()) {
    if (entries.size() == 1) {
      entries[0].reply({.status = parts.status()});
    } else {
      for (BatchEntry& entry : entries) (*this)({&entry, 1});
    }
    return;
  }
  timing.output = clock->Now() - timing.began - timing.input - timing.infer;
  statistics->AddBatch(timing);
  for (size_t i = 0; i < entries.size(); ++i) {
    timing.items = entries[i].items;
    entries[i].reply({.event = std::move((*parts)[i]), .timing = timing});
  }
}

}  // namespace parley::serving
