// What Triton calls. No exception gets past these functions.

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "serving/errors.h"
#include "triton_backend/abi.h"
#include "triton_backend/errors.h"
#include "triton_backend/load_model.h"

namespace parley::triton {
namespace {

using ModelState = std::shared_ptr<Dispatcher>;

struct InstanceState {
  std::shared_ptr<Dispatcher> dispatcher;
  InflightRequests inflight;
};

template <typename Body>
Error* Enter(Body body) noexcept {
  return ToError(serving::Catch([&]() -> absl::Status { return body(); }));
}

// Triton keeps the state from here on. It finalizes also what has failed to initialize.
template <typename Handle, typename State>
absl::Status Attach(Error* (*set)(Handle*, void*), Handle* handle, std::unique_ptr<State> state) {
  PARLEY_RETURN_IF_TRITON_ERROR(set(handle, state.get()));
  std::ignore = state.release();
  return absl::OkStatus();
}

template <typename State, typename Handle>
absl::StatusOr<State*> StateOf(Error* (*get)(Handle*, void**), Handle* handle) {
  void* state = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(get(handle, &state));
  return static_cast<State*>(state);
}

template <typename State, typename Handle>
absl::Status Destroy(Error* (*get)(Handle*, void**), Handle* handle) {
  PARLEY_ASSIGN_OR_RETURN(const State* state, StateOf<State>(get, handle));
  delete state;
  return absl::OkStatus();
}

absl::Status CheckApiVersion() {
  uint32_t major = 0;
  uint32_t minor = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ApiVersion(&major, &minor));
  if (major == kApiMajor && minor >= kApiMinor) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("this Triton has version ", major, ".", minor,
                                               " of the back-end API, but Parley needs ", kApiMajor,
                                               ".", kApiMinor, " or a later ", kApiMajor, ".x"));
}

}  // namespace

extern "C" {

Error* TRITONBACKEND_Initialize(Backend* backend) {
  return Enter([&]() -> absl::Status {
    PARLEY_RETURN_IF_ERROR(CheckApiVersion());
    PARLEY_ASSIGN_OR_RETURN(BackendSettings settings, LoadSettings(backend));
    return Attach(TRITONBACKEND_BackendSetState, backend,
                  std::make_unique<BackendSettings>(std::move(settings)));
  });
}

Error* TRITONBACKEND_Finalize(Backend* backend) {
  return Enter([&] { return Destroy<BackendSettings>(TRITONBACKEND_BackendState, backend); });
}

Error* TRITONBACKEND_ModelInitialize(Model* model) {
  return Enter([&]() -> absl::Status {
    Backend* backend = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelBackend(model, &backend));
    PARLEY_ASSIGN_OR_RETURN(const BackendSettings* settings,
                            StateOf<BackendSettings>(TRITONBACKEND_BackendState, backend));
    PARLEY_ASSIGN_OR_RETURN(ModelState state, LoadModel(model, *settings));
    return Attach(TRITONBACKEND_ModelSetState, model,
                  std::make_unique<ModelState>(std::move(state)));
  });
}

Error* TRITONBACKEND_ModelFinalize(Model* model) {
  return Enter([&] { return Destroy<ModelState>(TRITONBACKEND_ModelState, model); });
}

Error* TRITONBACKEND_ModelInstanceInitialize(Instance* instance) {
  return Enter([&]() -> absl::Status {
    Model* model = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelInstanceModel(instance, &model));
    PARLEY_ASSIGN_OR_RETURN(const ModelState* dispatcher,
                            StateOf<ModelState>(TRITONBACKEND_ModelState, model));
    auto state = std::make_unique<InstanceState>();
    state->dispatcher = *dispatcher;
    PARLEY_RETURN_IF_ERROR(Attach(TRITONBACKEND_ModelInstanceSetState, instance, std::move(state)));
    (*dispatcher)->AddInstance();
    return absl::OkStatus();
  });
}

// The workers belong to the process and stay, but after this none of them touches the instance.
Error* TRITONBACKEND_ModelInstanceFinalize(Instance* instance) {
  return Enter([&]() -> absl::Status {
    PARLEY_ASSIGN_OR_RETURN(InstanceState * state,
                            StateOf<InstanceState>(TRITONBACKEND_ModelInstanceState, instance));
    if (state == nullptr) return absl::OkStatus();
    state->inflight.WaitUntilNone();
    state->dispatcher->RemoveInstance();
    delete state;
    return absl::OkStatus();
  });
}

Error* TRITONBACKEND_ModelInstanceExecute(Instance* instance, Request** requests, uint32_t count) {
  return Enter([&]() -> absl::Status {
    PARLEY_ASSIGN_OR_RETURN(InstanceState * state,
                            StateOf<InstanceState>(TRITONBACKEND_ModelInstanceState, instance));
    state->dispatcher->Execute(instance, state->inflight, {requests, count});
    return absl::OkStatus();
  });
}

}  // extern "C"

}  // namespace parley::triton
