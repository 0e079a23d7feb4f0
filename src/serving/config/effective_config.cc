#include "serving/config/effective_config.h"

#include <algorithm>
#include <chrono>
#include <tuple>

#include "absl/strings/match.h"
#include "model_config.pb.h"

namespace parley::serving {
namespace {

template <typename Messages>
void DescribeTensors(const std::vector<TensorSpec>& tensors, Messages& messages) {
  for (const TensorSpec& tensor : tensors) {
    if (!tensor.listed) continue;
    const auto declared = std::ranges::find_if(messages, [&](const auto& message) {
      return absl::EqualsIgnoreCase(message.name(), tensor.name);
    });
    // Only a back end that ignores letter case has changed a name.
    const bool is_new = declared == messages.end() ||
                        (declared->name() != tensor.name && FindTensor(tensors, declared->name()));
    auto& message = is_new ? *messages.Add() : *declared;
    message.set_name(tensor.name);
    message.set_data_type(static_cast<inference::DataType>(tensor.type));
    message.mutable_dims()->Assign(tensor.dims.begin(), tensor.dims.end());
    if (tensor.reshape) {
      message.mutable_reshape()->mutable_shape()->Assign(tensor.reshape->begin(),
                                                         tensor.reshape->end());
    }
    if constexpr (requires { message.optional(); }) {
      if (is_new) message.set_optional(tensor.optional);
    }
  }
}

void DescribeSequences(const ModelSpec& spec, int max_sequences,
                       inference::ModelSequenceBatching& batching) {
  if (spec.idle_limit) {
    batching.set_max_sequence_idle_microseconds(*spec.idle_limit / std::chrono::microseconds(1));
  }
  if (!batching.has_direct() && batching.oldest().max_candidate_sequences() == 0) {
    batching.mutable_oldest()->set_max_candidate_sequences(
        spec.max_sequences.value_or(max_sequences));
  }
}

}  // namespace

void DescribeConfig(const ModelSpec& spec, int max_sequences, inference::ModelConfig& config) {
  std::ignore = config.ParseFromString(spec.config_message);  // it was serialized here
  config.set_name(spec.name);
  config.set_backend(spec.backend);
  config.set_platform(spec.platform);
  config.set_max_batch_size(spec.max_batch_size);
  if (spec.decoupled) config.mutable_model_transaction_policy()->set_decoupled(true);
  if (!config.has_version_policy()) {
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  }
  DescribeTensors(spec.inputs, *config.mutable_input());
  DescribeTensors(spec.outputs, *config.mutable_output());
  if (spec.has_sequences) {
    DescribeSequences(spec, max_sequences, *config.mutable_sequence_batching());
  } else if (spec.batching && spec.batching->preferred_sizes.empty()) {
    inference::ModelDynamicBatching& batching = *config.mutable_dynamic_batching();
    if (spec.max_batch_size > 0) batching.add_preferred_batch_size(spec.max_batch_size);
  }
}

}  // namespace parley::serving
