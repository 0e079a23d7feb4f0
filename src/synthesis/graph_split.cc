#include "synthesis/graph_split.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "onnx/session.h"
#include "onnx_graph.pb.h"

namespace parley::synthesis {
namespace {

namespace proto = onnx::proto;
using proto::Node;

// These work on each step of time by itself. Slice, Split and Concat go along the channels.
constexpr auto kPointwise = std::to_array<std::string_view>(
    {"Add", "Concat", "ConstantOfShape", "Div", "Exp", "Identity", "LeakyRelu", "Mul", "Neg",
     "Relu", "Shape", "Sigmoid", "Slice", "Split", "Sub", "Tanh", "Unsqueeze"});
constexpr int kMaxScale = 64;
constexpr int kMaxContext = 256;

// How a tensor depends on its stage's input.
struct Reach {
  double context = 0;
  int scale = 1;
};

int64_t IntOf(const Node& node, std::string_view name, int64_t by_default) {
  for (const proto::Attribute& attribute : node.attribute()) {
    if (attribute.name() == name && attribute.ints_size() > 0) return attribute.ints(0);
  }
  return by_default;
}

// The reach of the node's output. Nothing for an op that may look arbitrarily far.
std::optional<Reach> Through(const Node& node, Reach reach) {
  const int64_t kernel = IntOf(node, "kernel_shape", 0);
  const int64_t pad = IntOf(node, "pads", 0);
  const int64_t stride = IntOf(node, "strides", 1);
  if (kernel < 0 || kernel > kMaxContext || pad < 0 || pad > kMaxContext) return std::nullopt;
  if (node.op_type() == "Conv" && kernel > 0 && stride == 1) {
    reach.context += static_cast<double>(pad) / reach.scale;
  } else if (node.op_type() == "ConvTranspose" && stride > 0 && stride <= kMaxScale) {
    reach.context +=
        std::ceil(static_cast<double>(pad) / static_cast<double>(stride)) / reach.scale;
    reach.scale *= static_cast<int>(stride);
  } else if (std::ranges::count(kPointwise, node.op_type()) == 0) {
    return std::nullopt;
  }
  return reach.context <= kMaxContext && reach.scale <= kMaxScale ? std::optional(reach)
                                                                  : std::nullopt;
}

void Declare(const std::string& name, proto::Value& value) {
  value.set_name(name);
  value.mutable_type()->mutable_tensor_type()->set_elem_type(
      static_cast<int>(onnx::ElementType::kFp32));
}

// Gives a stage's convolutions a height of 1, if all its other ops are indifferent to that. ONNX
// Runtime's kernels for images make the vocoder a quarter faster.
bool ConvolveAsImage(proto::Graph& graph) {
  constexpr auto kIndifferent = std::to_array<std::string_view>(
      {"Add", "Constant", "Div", "Identity", "LeakyRelu", "Tanh", "Unsqueeze"});
  absl::flat_hash_set<std::string_view> kernels;
  for (const Node& node : graph.node()) {
    if (node.op_type().starts_with("Conv") && node.input_size() > 1) {
      kernels.insert(node.input(1));
    } else if (std::ranges::count(kIndifferent, node.op_type()) == 0) {
      return false;
    }
  }
  const auto is_kernel = [&](const proto::Tensor& weights) {
    return weights.dims_size() == 3 && kernels.contains(weights.name());
  };
  if (graph.input_size() > 1 ||
      std::ranges::count_if(graph.initializer(), is_kernel) != std::ssize(kernels)) {
    return false;
  }
  const auto insert = [](auto& values, int at, int64_t value) {
    values.Add(value);
    std::rotate(values.begin() + at, values.end() - 1, values.end());
  };
  for (proto::Tensor& weights : *graph.mutable_initializer()) {
    if (is_kernel(weights)) insert(*weights.mutable_dims(), 2, 1);
  }
  for (Node& node : *graph.mutable_node()) {
    if (!node.op_type().starts_with("Conv")) continue;
    for (proto::Attribute& attribute : *node.mutable_attribute()) {
      const bool pads = attribute.name().find("pad") != std::string::npos;
      for (int at = attribute.ints_size(); at-- > 0;)
        insert(*attribute.mutable_ints(), at, pads ? 0 : 1);
    }
  }
  return true;
}

class Splitter {
 public:
  explicit Splitter(proto::Model model) : shell_(std::move(model)) {
    graph_.Swap(shell_.mutable_graph());
  }

  std::optional<SplitGraph> Run() {
    const std::string frames = FindFrames();
    const auto ceil = std::ranges::find(graph_.node(), "Ceil", &Node::op_type);
    if (frames.empty() || ceil == graph_.node().end() || graph_.output_size() == 0 ||
        !std::ranges::all_of(graph_.node(), IsPlain)) {
      return std::nullopt;
    }
    const std::string durations = ceil->output(0);
    AddStretch(*graph_.mutable_node(static_cast<int>(ceil - graph_.node().begin())));
    for (const Node& node : graph_.node()) {
      for (const std::string& output : node.output()) makers_[output] = &node;
    }
    SplitGraph split{.encoder = Extract("", {frames, durations}).SerializeAsString()};
    if (!Cut(frames, split.stages)) return std::nullopt;
    for (StageGraph& stage : split.stages) {
      proto::Model model = Extract(stage.input, {stage.output});
      if (!model.has_graph()) return std::nullopt;
      stage.as_image = stage.scale > 1 && ConvolveAsImage(*model.mutable_graph());
      stage.model = model.SerializeAsString();
    }
    return split;
  }

 private:
  static bool IsPlain(const Node& node) {
    return node.output_size() > 0 &&
           std::ranges::none_of(node.attribute(), &proto::Attribute::has_subgraph);
  }

  // The graph compares frames with the running sum of the durations, so they need not be whole.
  void AddStretch(Node& ceil) {
    Node& product = *graph_.add_node();
    product.set_op_type("Mul");
    product.add_output(ceil.output(0));
    ceil.mutable_output(0)->append("/unstretched");
    product.add_input(ceil.output(0));
    product.add_input(kStretchInput);
    Declare(kStretchInput, *graph_.add_input());
  }

  // The sample from the prior: the first sum that the graph's last noise goes into.
  std::string FindFrames() const {
    std::string noise;
    std::string frames;
    for (const Node& node : graph_.node()) {
      if (node.output_size() != 1) continue;
      const bool takes_noise = !noise.empty() && std::ranges::count(node.input(), noise) > 0;
      if (node.op_type() == "RandomNormalLike" || (takes_noise && node.op_type() == "Mul")) {
        noise = node.output(0);
      } else if (takes_noise && node.op_type() == "Add") {
        frames = node.output(0);
      }
    }
    return frames;
  }

  // Whether the tensor marks the frames that are not padding. Without a batch, it is all ones.
  bool IsMask(const std::string& name, int depth = 0) const {
    const auto maker = makers_.find(name);
    if (maker == makers_.end() || maker->second->input_size() == 0 || depth > 4) return false;
    const std::string& op = maker->second->op_type();
    return op == "Less" ||
           ((op == "Cast" || op == "Unsqueeze") && IsMask(maker->second->input(0), depth + 1));
  }

  // Finds the stages, which end after each layer of the flow and before each upsampling, and drops
  // the masks from them.
  bool Cut(const std::string& frames, std::vector<StageGraph>& stages) {
    absl::flat_hash_map<std::string, Reach> reaches = {{frames, {}}};
    std::string input = frames;
    const auto end_stage = [&](const std::string& output) {
      const Reach reach = reaches[output];
      stages.push_back(
          {"", input, output, static_cast<int>(std::ceil(reach.context)), reach.scale});
      reaches = {{input = output, {}}};
    };
    for (Node& node : *graph_.mutable_node()) {
      const auto reached = [&](const std::string& name) { return reaches.contains(name); };
      if (std::ranges::none_of(node.input(), reached)) continue;
      if (node.op_type() == "ConvTranspose") end_stage(node.input(0));
      if (node.op_type() == "Mul" && node.input_size() == 2 && IsMask(node.input(1))) {
        node.set_op_type("Identity");
        node.mutable_input()->RemoveLast();
      }
      Reach widest;
      for (const std::string& name : node.input()) {
        const Reach each = reached(name) ? reaches[name] : Reach();
        widest = {std::max(widest.context, each.context), std::max(widest.scale, each.scale)};
      }
      const std::optional<Reach> reach = Through(node, widest);
      if (!reach) return false;
      for (const std::string& output : node.output()) reaches[output] = *reach;
      if (node.op_type() == "Concat") end_stage(node.output(0));
    }
    if (!reaches.contains(graph_.output(0).name())) return false;
    end_stage(graph_.output(0).name());
    return true;
  }

  // The model that computes `outputs` from `input`, or without one from the graph's own inputs.
  // Empty if it needs more than that and the speaker.
  proto::Model Extract(const std::string& input, const std::vector<std::string>& outputs) const {
    absl::flat_hash_set<std::string_view> needed;
    absl::flat_hash_set<const Node*> nodes;
    for (std::vector<std::string_view> open(outputs.begin(), outputs.end()); !open.empty();) {
      const std::string_view name = open.back();
      open.pop_back();
      const auto maker = makers_.find(name);
      if (name == input || !needed.insert(name).second || maker == makers_.end()) continue;
      nodes.insert(maker->second);
      open.insert(open.end(), maker->second->input().begin(), maker->second->input().end());
    }
    proto::Model model = shell_;
    proto::Graph& part = *model.mutable_graph();
    for (const Node& node : graph_.node()) {
      if (nodes.contains(&node)) *part.add_node() = node;
    }
    for (const proto::Tensor& weights : graph_.initializer()) {
      if (needed.erase(weights.name()) > 0) *part.add_initializer() = weights;
    }
    if (!input.empty()) Declare(input, *part.add_input());
    for (const proto::Value& value : graph_.input()) {
      if (!needed.contains(value.name())) continue;
      if (!input.empty() && value.name() != kSpeakerInput) return {};
      *part.add_input() = value;
    }
    for (const std::string& output : outputs) Declare(output, *part.add_output());
    return model;
  }

  proto::Model shell_;  // all but the graph
  proto::Graph graph_;
  absl::flat_hash_map<std::string_view, const Node*> makers_;
};

}  // namespace

SplitGraph Split(std::string_view model) {
  std::optional<SplitGraph> split;
  if (proto::Model parsed; parsed.ParseFromString(model)) split = Splitter(std::move(parsed)).Run();
  return split ? *std::move(split) : SplitGraph{.encoder = std::string(model)};
}

}  // namespace parley::synthesis
