#include "speech/kaldi/network/plan.h"

#include <cstddef>
#include <utility>

namespace parley::speech {
namespace {

bool IsWhole(const Term& term, const Plan& plan, int width) {
  return term.width == width && plan.Width(term.tensor) == width;
}

// Appends y = x * scale + shift to an op that has no residual.
void AppendScale(const std::vector<float>& scale, const std::vector<float>& shift, PlanOp& op) {
  const bool fold = !op.weights.empty() && !op.relu;
  std::vector<float>& offsets = fold ? op.bias : op.shift;
  std::vector<float>& factors = fold ? op.weights : op.scale;
  offsets.resize(op.width, 0);
  if (!fold) factors.resize(op.width, 1);
  const size_t per_column = factors.size() / op.width;
  for (size_t i = 0; i < factors.size(); ++i) factors[i] *= scale[i / per_column];
  for (int i = 0; i < op.width; ++i) offsets[i] = offsets[i] * scale[i] + shift[i];
}

// Whether the stages of `next`, and `residual`, can run at the end of `op`.
bool CanAppend(const PlanOp& op, const PlanOp& next, bool residual) {
  if (op.function != RowFunction::kNone || !next.weights.empty() || !next.bias.empty() ||
      next.residual) {
    return false;
  }
  const bool elementwise = next.relu || !next.scale.empty();
  if (op.residual && (elementwise || residual)) return false;
  if (residual && elementwise) return false;
  return !next.relu || op.scale.empty();
}

// Moves the op that feeds op `index` into its place, if it has no other reader.
void MergeFeeder(Plan& plan, size_t index, const std::vector<int>& readers) {
  PlanOp& next = plan.ops[index];
  if (next.terms.size() > 2) return;
  for (size_t t = next.terms.size(); t-- > 0;) {
    const Term& fed = next.terms[t];
    std::optional<Term> residual;
    if (next.terms.size() == 2) residual = next.terms[1 - t];
    if (fed.tensor < kFirstOpTensor || readers[fed.tensor] != 1 || fed.time_offset != 0 ||
        fed.scale != 1 || !IsWhole(fed, plan, next.width) ||
        (residual && residual->width != next.width)) {
      continue;
    }
    PlanOp& feeder = plan.ops[fed.tensor - kFirstOpTensor];
    if (!CanAppend(feeder, next, residual.has_value())) continue;
    PlanOp merged = std::exchange(feeder, {});
    merged.relu = merged.relu || next.relu;
    if (!next.scale.empty()) AppendScale(next.scale, next.shift, merged);
    if (residual) merged.residual = residual;
    merged.function = next.function;
    merged.target_rms = next.target_rms;
    next = std::move(merged);
    return;
  }
}

void DropMergedOps(Plan& plan) {
  std::vector<int> renumbered = {kFeatureTensor, kIvectorTensor};
  std::vector<PlanOp> kept;
  for (PlanOp& op : plan.ops) {
    renumbered.push_back(kFirstOpTensor + static_cast<int>(kept.size()));
    if (op.width == 0) continue;
    for (Term& term : op.terms) term.tensor = renumbered[term.tensor];
    if (op.residual) op.residual->tensor = renumbered[op.residual->tensor];
    kept.push_back(std::move(op));
  }
  plan.ops = std::move(kept);
}

}  // namespace

std::vector<Term> PlanOp::Reads() const {
  std::vector<Term> reads = terms;
  if (residual) reads.push_back(*residual);
  return reads;
}

int Plan::Width(int tensor) const {
  if (tensor == kFeatureTensor) return feature_dim;
  if (tensor == kIvectorTensor) return ivector_dim;
  return ops[tensor - kFirstOpTensor].width;
}

void Fuse(Plan& plan) {
  std::vector<int> readers(plan.TensorCount());
  for (const PlanOp& op : plan.ops) {
    for (const Term& term : op.Reads()) ++readers[term.tensor];
  }
  for (size_t i = 0; i < plan.ops.size(); ++i) MergeFeeder(plan, i, readers);
  DropMergedOps(plan);
}

}  // namespace parley::speech
