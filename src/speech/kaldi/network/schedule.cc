#include "speech/kaldi/network/schedule.h"

#include <algorithm>
#include <climits>

namespace parley::speech {
namespace {

// The times at which a tensor is needed.
struct Demand {
  std::vector<bool> residues;  // modulo the subsampling
  int first = INT_MAX;
  int last = INT_MIN;         // in the first step
  int oldest_kept = INT_MAX;  // the earliest time that the second step reads
  int last_reader = 0;

  size_t Residue(int time) const {
    const auto period = static_cast<int>(residues.size());
    return (time % period + period) % period;
  }
  std::vector<int> Times(int from, int to) const {
    std::vector<int> times;
    for (int time = from; time <= to; ++time) {
      if (residues[Residue(time)]) times.push_back(time);
    }
    return times;
  }
  std::vector<int> Computed(Phase phase, int step_frames) const {
    return phase == kFirstStep ? Times(first, last) : Times(last + 1, last + step_frames);
  }
  std::vector<int> Kept() const { return Times(oldest_kept, last); }
};

std::vector<Demand> FindDemands(const Plan& plan, int step_frames, int subsampling) {
  std::vector<Demand> demands(plan.TensorCount(), {.residues = std::vector<bool>(subsampling)});
  demands.back().residues[0] = true;
  demands.back().first = 0;
  demands.back().last = step_frames - subsampling;
  demands.back().last_reader = INT_MAX;
  for (int tensor = plan.TensorCount() - 1; tensor >= kFirstOpTensor; --tensor) {
    const Demand& reader = demands[tensor];
    const std::vector<int> later = reader.Computed(kLaterStep, step_frames);
    for (const Term& term : plan.ops[tensor - kFirstOpTensor].Reads()) {
      Demand& source = demands[term.tensor];
      for (const int time : later) source.residues[source.Residue(time + term.time_offset)] = true;
      source.first = std::min(source.first, reader.first + term.time_offset);
      source.last = std::max(source.last, reader.last + term.time_offset);
      source.oldest_kept = std::min(source.oldest_kept, later.front() + term.time_offset);
      source.last_reader = std::max(source.last_reader, tensor);
    }
  }
  // Features arrive as consecutive frames, whether or not all are read.
  demands[kFeatureTensor].residues.assign(subsampling, true);
  return demands;
}

std::vector<RowRef> Locate(const Demand& source, Phase phase, int step_frames,
                           const std::vector<int>& times, int offset) {
  const std::vector<int> computed = source.Computed(phase, step_frames);
  const std::vector<int> kept = source.Kept();
  std::vector<RowRef> rows;
  for (const int time : times) {
    const bool is_kept = time + offset < computed.front();
    const std::vector<int>& among = is_kept ? kept : computed;
    const auto row = static_cast<int>(std::ranges::find(among, time + offset) - among.begin());
    rows.push_back(is_kept ? ~row : row);
  }
  return rows;
}

TensorStep MakeStep(const Plan& plan, const std::vector<Demand>& demands, int tensor, Phase phase,
                    int step_frames) {
  // A step has one i-vector, which stands for all its times.
  if (tensor == kIvectorTensor) return {.rows = plan.ivector_dim > 0 ? 1 : 0};
  const Demand& demand = demands[tensor];
  const std::vector<int> times = demand.Computed(phase, step_frames);
  TensorStep step{.rows = static_cast<int>(times.size())};
  step.keep =
      Locate(demand, phase, step_frames, demand.Kept(), phase == kFirstStep ? 0 : step_frames);
  if (tensor == kFeatureTensor) return step;
  for (const Term& term : plan.ops[tensor - kFirstOpTensor].Reads()) {
    step.reads.push_back(
        term.tensor == kIvectorTensor
            ? std::vector<RowRef>(times.size(), 0)
            : Locate(demands[term.tensor], phase, step_frames, times, term.time_offset));
  }
  return step;
}

}  // namespace

Schedule MakeSchedule(const Plan& plan, int step_frames, int subsampling) {
  const std::vector<Demand> demands = FindDemands(plan, step_frames, subsampling);
  Schedule schedule{.first_begin = demands[kFeatureTensor].first,
                    .first_end = demands[kFeatureTensor].last + 1};
  std::vector<int> slot_last_reader;
  for (int tensor = 0; tensor < plan.TensorCount(); ++tensor) {
    TensorSchedule& entry = schedule.tensors.emplace_back();
    for (const Phase phase : {kFirstStep, kLaterStep}) {
      entry.steps[phase] = MakeStep(plan, demands, tensor, phase, step_frames);
    }
    entry.kept_rows = static_cast<int>(entry.steps[kLaterStep].keep.size());
    entry.context_start = schedule.context_size;
    schedule.context_size += static_cast<size_t>(entry.kept_rows) * plan.Width(tensor);

    const auto free = std::ranges::find_if(slot_last_reader, [&](int at) { return at < tensor; });
    entry.slot = static_cast<int>(free - slot_last_reader.begin());
    if (free == slot_last_reader.end()) slot_last_reader.emplace_back();
    slot_last_reader[entry.slot] = demands[tensor].last_reader;
  }
  schedule.slots = static_cast<int>(slot_last_reader.size());
  return schedule;
}

}  // namespace parley::speech
