#include <algorithm>
#include <utility>

#include "nnet3/decodable-simple-looped.h"
#include "nnet3/nnet-utils.h"
#include "speech/kaldi/import/network_import.h"

namespace parley::speech {
namespace {

namespace nnet3 = kaldi::nnet3;
using LoopedInfo = nnet3::DecodableNnetSimpleLoopedInfo;

struct LoopedState final : NetworkState {
  explicit LoopedState(const LoopedInfo& info)
      : computer(info.opts.compute_config, info.computation, info.nnet, nullptr) {}

  nnet3::NnetComputer computer;
  bool started = false;
};

kaldi::SubMatrix<float> AsMatrix(std::span<const float> values, int width) {
  return {const_cast<float*>(values.data()), static_cast<int>(values.size() / width), width, width};
}

class LoopedRunner final : public NetworkRunner {
 public:
  LoopedRunner(const LoopedInfo& info, const NetworkShape& shape) : info_(info), shape_(shape) {}

  void Run(std::span<const NetworkStep> steps) override {
    for (const NetworkStep& step : steps) RunOne(step, static_cast<LoopedState&>(*step.state));
  }

 private:
  void RunOne(const NetworkStep& step, LoopedState& state) const {
    kaldi::CuMatrix<float> rows(AsMatrix(step.features, shape_.feature_dim));
    state.computer.AcceptInput("input", &rows);
    if (info_.has_ivectors) {
      const nnet3::ComputationRequest& request = state.started ? info_.request2 : info_.request1;
      rows.Resize(static_cast<int>(request.inputs[1].indexes.size()), shape_.ivector_dim);
      rows.CopyRowsFromVec(AsMatrix(step.ivector, shape_.ivector_dim).Row(0));
      state.computer.AcceptInput("ivector", &rows);
    }
    state.computer.Run();
    state.started = true;
    state.computer.GetOutputDestructive("output", &rows);
    if (info_.log_priors.Dim() != 0) rows.AddVecToRows(-1, info_.log_priors);
    rows.Scale(info_.opts.acoustic_scale);
    AsMatrix(step.scores, shape_.output_dim).CopyFromMat(rows.Mat());
  }

  const LoopedInfo& info_;
  const NetworkShape& shape_;
};

nnet3::NnetSimpleLoopedComputationOptions ToKaldi(const NetworkOptions& options) {
  nnet3::NnetSimpleLoopedComputationOptions converted;
  converted.acoustic_scale = options.acoustic_scale;
  converted.frame_subsampling_factor = options.subsampling;
  converted.frames_per_chunk = options.frames_per_chunk;
  converted.extra_left_context_initial = options.extra_left_context;
  return converted;
}

class LoopedNetwork final : public AcousticNetwork {
 public:
  LoopedNetwork(std::unique_ptr<nnet3::AmNnetSimple> model, const NetworkOptions& options)
      : model_(std::move(model)),
        options_(ToKaldi(options)),
        info_(options_, model_.get()),
        shape_{.feature_dim = model_->InputDim(),
               .ivector_dim = std::max(0, model_->IvectorDim()),
               .output_dim = info_.output_dim,
               .step_frames = info_.frames_per_chunk,
               .subsampling = options.subsampling,
               .first_begin = -info_.frames_left_context,
               .first_end = info_.frames_per_chunk + info_.frames_right_context} {}

  const NetworkShape& shape() const override { return shape_; }
  std::unique_ptr<NetworkState> NewState() const override {
    return std::make_unique<LoopedState>(info_);
  }
  std::unique_ptr<NetworkRunner> NewRunner() const override {
    return std::make_unique<LoopedRunner>(info_, shape_);
  }

 private:
  std::unique_ptr<nnet3::AmNnetSimple> model_;
  nnet3::NnetSimpleLoopedComputationOptions options_;
  LoopedInfo info_;
  NetworkShape shape_;
};

}  // namespace

std::unique_ptr<AcousticNetwork> MakeLoopedNetwork(std::unique_ptr<nnet3::AmNnetSimple> model,
                                                   const NetworkOptions& options) {
  nnet3::CollapseModel(nnet3::CollapseModelConfig(), &model->GetNnet());
  return std::make_unique<LoopedNetwork>(std::move(model), options);
}

}  // namespace parley::speech
