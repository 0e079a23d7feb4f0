#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "nnet3/am-nnet-simple.h"
#include "nnet3/nnet-computation.h"
#include "nnet3/nnet-convolutional-component.h"
#include "nnet3/nnet-simple-component.h"
#include "speech/kaldi/import/descriptor.h"
#include "speech/kaldi/import/matrix_rows.h"
#include "speech/kaldi/import/network_import.h"

namespace parley::speech {
namespace {

namespace nnet3 = kaldi::nnet3;

bool IsOneOf(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, type) != types.end();
}

// What a component makes of a row that is `value` throughout.
std::vector<float> Probe(const nnet3::Component& component, float value) {
  kaldi::CuMatrix<float> in(1, component.InputDim());
  kaldi::CuMatrix<float> out(1, component.OutputDim());
  in.Set(value);
  component.DeleteMemo(component.Propagate(nullptr, in, &out));
  return Flatten(out.Mat());
}

// The component as a matrix product, if it is one.
std::optional<PlanOp> ReadProduct(const nnet3::Component& component) {
  const auto product = [](const kaldi::CuMatrixBase<float>& weights,
                          const kaldi::CuVectorBase<float>& bias) {
    return PlanOp{.weights = Flatten(weights.Mat()), .bias = ToVector(bias.Vec())};
  };
  if (const auto* affine = dynamic_cast<const nnet3::AffineComponent*>(&component)) {
    return product(affine->LinearParams(), affine->BiasParams());
  }
  if (const auto* fixed = dynamic_cast<const nnet3::FixedAffineComponent*>(&component)) {
    return product(fixed->LinearParams(), fixed->BiasParams());
  }
  if (const auto* linear = dynamic_cast<const nnet3::LinearComponent*>(&component)) {
    return product(linear->Params(), kaldi::CuVector<float>());
  }
  if (const auto* tdnn = dynamic_cast<const nnet3::TdnnComponent*>(&component)) {
    auto& accessible = const_cast<nnet3::TdnnComponent&>(*tdnn);  // it has no const accessors
    return product(accessible.LinearParams(), accessible.BiasParams());
  }
  return std::nullopt;
}

// Any other component as an op, unless it changes nothing once training is over.
std::optional<PlanOp> ReadStage(const nnet3::Component& component) {
  const std::string type = component.Type();
  if (IsOneOf(type, {"NoOpComponent", "GeneralDropoutComponent", "SpecAugmentTimeMaskComponent",
                     "ClipGradientComponent"})) {
    return std::nullopt;
  }
  if (type == "RectifiedLinearComponent") return PlanOp{.relu = true};
  if (type == "LogSoftmaxComponent") return PlanOp{.function = RowFunction::kLogSoftmax};
  if (type == "NormalizeComponent" && component.InputDim() == component.OutputDim() &&
      component.Info().find("block-dim") == std::string::npos) {
    return PlanOp{.function = RowFunction::kNormalizeRms, .target_rms = Probe(component, 1)[0]};
  }
  if (IsOneOf(type, {"BatchNormComponent", "DropoutComponent", "FixedBiasComponent",
                     "FixedScaleComponent", "NaturalGradientPerElementScaleComponent",
                     "PerElementOffsetComponent", "PerElementScaleComponent",
                     "ScaleAndOffsetComponent"})) {
    // All are y = x * scale + shift. A large x keeps the shift from costing the scale precision.
    constexpr float kLarge = 65536;
    PlanOp op{.scale = Probe(component, kLarge), .shift = Probe(component, 0)};
    for (size_t i = 0; i < op.scale.size(); ++i) op.scale[i] = (op.scale[i] - op.shift[i]) / kLarge;
    return op;
  }
  throw NotPlannable(type);
}

class Importer {
 public:
  explicit Importer(const nnet3::Nnet& network)
      : network_(network),
        plan_{network.InputDim("input"), std::max(0, network.InputDim("ivector"))} {}

  Expression Node(int index) {
    if (const auto known = nodes_.find(index); known != nodes_.end()) {
      if (known->second.width == 0) throw NotPlannable("recurrence");
      return known->second;
    }
    nodes_[index] = {};
    Expression value = Evaluate(index);
    return nodes_[index] = std::move(value);
  }

  Expression Add(PlanOp op, const Expression& input, int width) {
    op.terms = input.terms;
    op.width = width;
    plan_.ops.push_back(std::move(op));
    return Whole(plan_.TensorCount() - 1);
  }

  Plan Finish() && {
    std::vector<bool> read(plan_.TensorCount());
    read[kIvectorTensor] = read.back() = true;
    for (const PlanOp& op : plan_.ops) {
      for (const Term& term : op.terms) read[term.tensor] = true;
    }
    if (std::ranges::count(read, false) > 0) throw NotPlannable("a layer that nothing reads");
    Fuse(plan_);
    return std::move(plan_);
  }

 private:
  Expression Whole(int tensor) const {
    return {plan_.Width(tensor), {{.tensor = tensor, .width = plan_.Width(tensor)}}};
  }

  Expression Plain(const Expression& value) {
    return value.IsPlain() ? value : Add({}, value, value.width);
  }

  Expression Evaluate(int index) {
    const nnet3::NetworkNode& node = network_.GetNode(index);
    switch (node.node_type) {
      case nnet3::kInput:
        return Whole(network_.GetNodeName(index) == "input" ? kFeatureTensor : kIvectorTensor);
      case nnet3::kDimRange:
        return Node(node.u.node_index).Columns(node.dim_offset, node.dim);
      case nnet3::kComponent:  // its input is the node before it
        return Apply(*network_.GetComponent(node.u.component_index), Node(index - 1));
      default:
        std::ostringstream text;
        text.precision(9);
        node.descriptor.WriteConfig(text, network_.GetNodeNames());
        return ParseDescriptor(text.str(), [&](std::string_view name) {
          return Node(network_.GetNodeIndex(std::string(name)));
        });
    }
  }

  Expression Apply(const nnet3::Component& component, const Expression& input) {
    if (std::optional<PlanOp> product = ReadProduct(component)) {
      const Expression plain = Plain(input);
      std::vector<nnet3::Index> times;
      component.GetInputIndexes(nnet3::MiscComputationInfo(), nnet3::Index(0, 0), &times);
      Expression spliced;
      for (const nnet3::Index& time : times) spliced.Append(plain.Delayed(time.t));
      return Add(*std::move(product), spliced, component.OutputDim());
    }
    std::optional<PlanOp> stage = ReadStage(component);
    return stage ? Add(*std::move(stage), input, input.width) : Plain(input);
  }

  const nnet3::Nnet& network_;
  Plan plan_;
  std::map<int, Expression> nodes_;  // with a width of 0 while being evaluated
};

}  // namespace

Plan ImportPlan(const nnet3::AmNnetSimple& model, float acoustic_scale) {
  Importer importer(model.GetNnet());
  const Expression output = importer.Node(model.GetNnet().GetNodeIndex("output"));
  PlanOp scaling{.scale = std::vector(output.width, acoustic_scale),
                 .shift = std::vector(output.width, 0.0F)};
  for (int i = 0; i < model.Priors().Dim(); ++i) {
    scaling.shift[i] = -acoustic_scale * std::log(model.Priors()(i));
  }
  importer.Add(std::move(scaling), output, output.width);
  return std::move(importer).Finish();
}

}  // namespace parley::speech
