#include "speech/kaldi/network/planned_network.h"

#include <algorithm>
#include <utility>

#include "speech/kaldi/network/schedule.h"

namespace parley::speech {
namespace {

// A PlanOp's numbers on the device.
struct DeviceOp {
  std::vector<Term> reads;
  std::unique_ptr<nn::Weights> weights;
  std::unique_ptr<nn::Buffer> bias;
  std::unique_ptr<nn::Buffer> scale;
  std::unique_ptr<nn::Buffer> shift;
};

struct Context final : NetworkState {
  std::unique_ptr<nn::Buffer>
      kept_rows;  // from its first step on, so that only workers use the device
  Phase phase = kFirstStep;
};

Context& ContextOf(const NetworkStep& step) { return static_cast<Context&>(*step.state); }

class PlannedNetwork final : public AcousticNetwork {
 public:
  PlannedNetwork(Plan plan, int step_frames, int subsampling, nn::WeightType type,
                 const nn::Device& device)
      : device_(device),
        plan_(std::move(plan)),
        schedule_(MakeSchedule(plan_, step_frames, subsampling)),
        shape_{plan_.feature_dim, plan_.ivector_dim,     plan_.ops.back().width, step_frames,
               subsampling,       schedule_.first_begin, schedule_.first_end} {
    const auto store = [&](const std::vector<float>& values) {
      return values.empty() ? nullptr : device.Store(values);
    };
    std::vector<bool> rectified(kFirstOpTensor, false);
    for (PlanOp& op : plan_.ops) {
      const bool hidden = std::ranges::all_of(
          op.terms, [&](const Term& term) -> bool { return rectified[term.tensor]; });
      rectified.push_back(hidden || op.relu);
      ops_.push_back({op.Reads(), nullptr, store(op.bias), store(op.scale), store(op.shift)});
      if (op.weights.empty()) continue;
      ops_.back().weights = device.Pack(std::exchange(op.weights, {}), op.width,
                                        hidden ? type : nn::WeightType::kFp32);
    }
  }

  const NetworkShape& shape() const override { return shape_; }

  std::unique_ptr<NetworkState> NewState() const override { return std::make_unique<Context>(); }

  std::unique_ptr<NetworkRunner> NewRunner() const override;

 private:
  friend class Runner;

  const nn::Device& device_;
  Plan plan_;
  Schedule schedule_;
  NetworkShape shape_;
  std::vector<DeviceOp> ops_;
};

// In the workspace, a tensor has the computed rows of all streams, then their kept rows.
class Runner final : public NetworkRunner {
 public:
  explicit Runner(const PlannedNetwork& network)
      : network_(network),
        tensors_(network.schedule_.tensors),
        queue_(network.device_.NewQueue()),
        places_(tensors_.size()) {}

  void Run(std::span<const NetworkStep> steps) override {
    steps_ = steps;
    for (const NetworkStep& step : steps) {
      network_.device_.Reserve(ContextOf(step).kept_rows, network_.schedule_.context_size);
    }
    LayOut();
    Upload(kFeatureTensor, &NetworkStep::features);
    Upload(kIvectorTensor, &NetworkStep::ivector);
    ExchangeContext(kFeatureTensor);
    const int output = network_.plan_.TensorCount() - 1;
    for (int tensor = kFirstOpTensor; tensor <= output; ++tensor) {
      Compute(tensor);
      ExchangeContext(tensor);
    }
    for (size_t s = 0; s < steps.size(); ++s) {
      const size_t start = RowStart(output, s, 0);
      if (steps[s].device_scores != nullptr) {
        *steps[s].device_scores = {workspace_.get(), start, network_.shape_.step_outputs(),
                                   network_.shape_.output_dim};
      } else {
        queue_->Download(*workspace_, start, steps[s].scores);
      }
      ContextOf(steps[s]).phase = kLaterStep;
    }
    queue_->Wait();
  }

 private:
  struct Place {
    size_t start = 0;
    size_t width = 0;
    std::vector<int> first_rows;  // of each stream, then the count of computed rows
  };

  const TensorStep& StepOf(int tensor, size_t stream) const {
    return tensors_[tensor].steps[ContextOf(steps_[stream]).phase];
  }

  size_t RowStart(int tensor, size_t stream, RowRef row) const {
    const Place& place = places_[tensor];
    const size_t index = row >= 0
                             ? place.first_rows[stream] + row
                             : place.first_rows.back() + stream * tensors_[tensor].kept_rows + ~row;
    return place.start + index * place.width;
  }

  void LayOut() {
    constexpr size_t kAlignment = 16;
    slot_ends_.assign(network_.schedule_.slots + 1, 0);
    for (int tensor = 0; std::cmp_less(tensor, tensors_.size()); ++tensor) {
      Place& place = places_[tensor];
      place.width = network_.plan_.Width(tensor);
      place.first_rows.assign(1, 0);
      for (size_t s = 0; s < steps_.size(); ++s) {
        place.first_rows.push_back(place.first_rows.back() + StepOf(tensor, s).rows);
      }
      const size_t rows = place.first_rows.back() + steps_.size() * tensors_[tensor].kept_rows;
      size_t& size = slot_ends_[tensors_[tensor].slot + 1];
      size = std::max(size, (rows * place.width + kAlignment - 1) / kAlignment * kAlignment);
    }
    for (size_t slot = 1; slot < slot_ends_.size(); ++slot)
      slot_ends_[slot] += slot_ends_[slot - 1];
    for (size_t t = 0; t < tensors_.size(); ++t) places_[t].start = slot_ends_[tensors_[t].slot];
    network_.device_.Reserve(workspace_, slot_ends_.back());
  }

  // As one copy, since each costs a GPU as much as thousands of values do.
  void Upload(int tensor, std::span<const float> NetworkStep::* input) {
    const Place& place = places_[tensor];
    host_.resize(place.first_rows.back() * place.width);
    for (size_t s = 0; s < steps_.size(); ++s) {
      const size_t size = StepOf(tensor, s).rows * place.width;
      std::ranges::copy((steps_[s].*input).first(size),
                        host_.begin() + place.first_rows[s] * place.width);
    }
    queue_->Upload(host_, *workspace_, place.start);
  }

  void Compute(int tensor) {
    const PlanOp& op = network_.plan_.ops[tensor - kFirstOpTensor];
    const DeviceOp& loaded = network_.ops_[tensor - kFirstOpTensor];
    const nn::Matrix out{workspace_.get(), places_[tensor].start, places_[tensor].first_rows.back(),
                         op.width};
    starts_.resize(loaded.reads.size() * out.rows);
    parts_.clear();
    uint32_t* next = starts_.data();
    for (size_t r = 0; r < loaded.reads.size(); ++r) {
      const Term& term = loaded.reads[r];
      parts_.push_back(
          {workspace_.get(), std::span(next, out.rows), term.width, term.column, term.scale});
      for (size_t s = 0; s < steps_.size(); ++s) {
        for (const RowRef row : StepOf(tensor, s).reads[r]) {
          *next++ = RowStart(term.tensor, s, row) + term.source_column;
        }
      }
    }
    const std::span terms(parts_.data(), op.terms.size());
    const nn::Epilogue epilogue{loaded.bias.get(), op.relu, loaded.scale.get(), loaded.shift.get(),
                                op.residual ? &parts_.back() : nullptr};
    if (loaded.weights != nullptr) {
      queue_->Product(terms, *loaded.weights, epilogue, out);
    } else {
      queue_->Sum(terms, epilogue, out);
    }
    if (op.function == RowFunction::kNormalizeRms) queue_->NormalizeRms(out, op.target_rms);
    if (op.function == RowFunction::kLogSoftmax) queue_->LogSoftmax(out);
  }

  // Brings in the rows that the last step kept, then saves those that the next one needs.
  void ExchangeContext(int tensor) {
    const TensorSchedule& schedule = tensors_[tensor];
    if (schedule.kept_rows == 0) return;
    const size_t width = places_[tensor].width;
    copies_.clear();
    for (size_t s = 0; s < steps_.size(); ++s) {
      const Context& context = ContextOf(steps_[s]);
      if (context.phase == kFirstStep) continue;
      copies_.push_back({context.kept_rows.get(), schedule.context_start, workspace_.get(),
                         RowStart(tensor, s, ~0), schedule.kept_rows * width});
    }
    queue_->CopyAll(copies_);
    copies_.clear();
    for (size_t s = 0; s < steps_.size(); ++s) {
      size_t to = schedule.context_start;
      for (const RowRef row : StepOf(tensor, s).keep) {
        copies_.push_back({workspace_.get(), RowStart(tensor, s, row),
                           ContextOf(steps_[s]).kept_rows.get(), to, width});
        to += width;
      }
    }
    queue_->CopyAll(copies_);
  }

  const PlannedNetwork& network_;
  const std::vector<TensorSchedule>& tensors_;
  std::unique_ptr<nn::Queue> queue_;
  std::unique_ptr<nn::Buffer> workspace_;
  std::span<const NetworkStep> steps_;
  std::vector<Place> places_;
  std::vector<size_t> slot_ends_;
  std::vector<float> host_;
  std::vector<uint32_t> starts_;
  std::vector<nn::Rows> parts_;
  std::vector<nn::Copy> copies_;
};

std::unique_ptr<NetworkRunner> PlannedNetwork::NewRunner() const {
  return std::make_unique<Runner>(*this);
}

}  // namespace

std::unique_ptr<AcousticNetwork> MakePlannedNetwork(Plan plan, int step_frames, int subsampling,
                                                    nn::WeightType type, const nn::Device& device) {
  return std::make_unique<PlannedNetwork>(std::move(plan), step_frames, subsampling, type, device);
}

}  // namespace parley::speech
