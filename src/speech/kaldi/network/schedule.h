// Which rows of each tensor a step computes, and which it keeps for the next step.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "speech/kaldi/network/plan.h"

namespace parley::speech {

// A row of a tensor within one stream's step: n is the nth row that the step computes, and ~n is
// the nth row kept from the step before.
using RowRef = int;

// A stream's first step also computes the left context. All later steps are alike.
enum Phase { kFirstStep, kLaterStep, kPhases };

struct TensorStep {
  int rows = 0;
  std::vector<std::vector<RowRef>> reads;  // for each of PlanOp::Reads, for each row
  std::vector<RowRef> keep;
};

struct TensorSchedule {
  std::array<TensorStep, kPhases> steps;
  int kept_rows = 0;
  size_t context_start = 0;  // of the kept rows, in a stream's context
  // Tensors that are never alive together share a slot, which keeps a batch within the caches.
  int slot = 0;
};

struct Schedule {
  std::vector<TensorSchedule> tensors;
  size_t context_size = 0;
  int slots = 0;
  int first_begin = 0;  // the feature frames of the first step
  int first_end = 0;
};

// `step_frames` is a multiple of `subsampling`.
Schedule MakeSchedule(const Plan& plan, int step_frames, int subsampling);

}  // namespace parley::speech
