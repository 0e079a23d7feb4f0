#include "triton_backend/exchange.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "devices/devices.h"
#include "serving/errors.h"
#include "triton_backend/errors.h"

namespace parley::triton {
namespace {

uint64_t Nanoseconds(Clock::Time time) { return time.time_since_epoch().count(); }

// The name as the config spells it.
absl::StatusOr<const char*> AskedName(Request* request, const std::string& name) {
  uint32_t count = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestOutputCount(request, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* asked = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestOutputName(request, i, &asked));
    if (absl::EqualsIgnoreCase(asked, name)) return asked;
  }
  return name.c_str();
}

absl::Status AddOutput(Response* response, const char* name, const serving::Tensor& tensor,
                       DeviceId device) {
  Output* output = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ResponseOutput(
      response, &output, name, static_cast<DataType>(tensor.type), tensor.shape.data(),
      static_cast<uint32_t>(tensor.shape.size())));
  void* data = nullptr;
  Memory memory = Memory::kCpu;
  int64_t memory_id = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(
      TRITONBACKEND_OutputBuffer(output, &data, tensor.data.size(), &memory, &memory_id));
  if (memory == Memory::kGpu && !device.is_gpu()) {
    return absl::UnimplementedError(
        absl::StrCat("output ", name, " is to go to GPU memory, but the model runs on the CPU; ",
                     "ask for it without CUDA shared memory"));
  }
  // Triton gives no buffer for an output that it will not send.
  if (data == nullptr) return absl::OkStatus();
  if (memory == Memory::kGpu)
    return WriteToGpu({device.kind, static_cast<int>(memory_id)}, tensor.data, data);
  std::memcpy(data, tensor.data.data(), tensor.data.size());
  return absl::OkStatus();
}

}  // namespace

void InflightRequests::Add() {
  const std::lock_guard lock(mutex_);
  ++count_;
}

void InflightRequests::Remove() {
  const std::lock_guard lock(mutex_);  // held while notifying, since the waiter destroys this
  if (--count_ == 0) none_left_.notify_all();
}

void InflightRequests::WaitUntilNone() {
  std::unique_lock lock(mutex_);
  none_left_.wait(lock, [this] { return count_ == 0; });
}

void Execution::Finish(const Times* times) noexcept {
  const std::lock_guard lock(mutex_);
  if (times != nullptr) {
    if (counted_++ == 0) times_ = *times;
    times_ = {.start = std::min(times_.start, times->start),
              .compute_start = std::min(times_.compute_start, times->compute_start),
              .compute_end = std::max(times_.compute_end, times->compute_end),
              .end = std::max(times_.end, times->end)};
  }
  if (--unfinished_ > 0 || counted_ == 0) return;
  OkOrLog(TRITONBACKEND_ModelInstanceReportBatchStatistics(
      instance_, counted_, Nanoseconds(times_.start), Nanoseconds(times_.compute_start),
      Nanoseconds(times_.compute_end), Nanoseconds(times_.end)));
}

void Exchange::Discard::operator()(Response* response) const {
  OkOrLog(TRITONBACKEND_ResponseDelete(response));
}

Exchange::~Exchange() { Answer({.status = absl::InternalError("")}); }

void Exchange::Take() noexcept {
  const std::lock_guard lock(mutex_);
  execution_->inflight_.Add();
  unreleased_ = true;
  times_.start = times_.compute_start = execution_->clock_.Now();
}

void Exchange::Start() noexcept {
  const std::lock_guard lock(mutex_);
  times_.start = times_.compute_start = execution_->clock_.Now();
}

void Exchange::StartComputing() noexcept {
  const std::lock_guard lock(mutex_);
  times_.compute_start = execution_->clock_.Now();
}

bool Exchange::IsCancelled() noexcept {
  const std::lock_guard lock(mutex_);
  bool cancelled = false;
  return unreleased_ && OkOrLog(TRITONBACKEND_RequestIsCancelled(request_, &cancelled)) &&
         cancelled;
}

bool Exchange::Answer(const serving::InferResponse& response) noexcept {
  const std::lock_guard lock(mutex_);
  if (!unreleased_) return false;
  times_.compute_end = execution_->clock_.Now();
  absl::Status status = response.status.ok() ? lost_response_ : response.status;
  ResponsePtr built;
  if (status.ok() && !response.outputs.empty()) status = Build(response, built);
  if (response.status.ok() && !response.final) {
    lost_response_ = built == nullptr ? status : serving::Catch([&] {
      return ToStatus(TRITONBACKEND_ResponseSend(built.release(), 0, nullptr));
    });
    return false;
  }
  // Before the response, so that a client that has it finds it counted.
  Report(status.ok());
  SendFinal(std::move(built), status);
  Release();
  return true;
}

void Exchange::Dismiss() noexcept {
  const std::lock_guard lock(mutex_);
  if (!unreleased_) return;
  execution_->Finish(nullptr);
  SendFinal(nullptr, absl::OkStatus());
  Release();
}

absl::Status Exchange::Build(const serving::InferResponse& from,
                             ResponsePtr& built) const noexcept {
  return serving::Catch([&]() -> absl::Status {
    Response* made = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ResponseNew(&made, request_));
    ResponsePtr response(made);
    for (const serving::Tensor& tensor : from.outputs) {
      PARLEY_ASSIGN_OR_RETURN(const char* name, AskedName(request_, tensor.name));
      PARLEY_RETURN_IF_ERROR(AddOutput(made, name, tensor, device_));
    }
    built = std::move(response);
    return absl::OkStatus();
  });
}

void Exchange::Report(bool success) noexcept {
  times_.end = execution_->clock_.Now();
  OkOrLog(TRITONBACKEND_ModelInstanceReportStatistics(
      execution_->instance_, request_, success, Nanoseconds(times_.start),
      Nanoseconds(times_.compute_start), Nanoseconds(times_.compute_end), Nanoseconds(times_.end)));
  execution_->Finish(&times_);
}

// A send that fails is not repeated, since the flag may have gone through.
void Exchange::SendFinal(ResponsePtr response, const absl::Status& status) const noexcept {
  const auto send_flag = [this] {
    Factory* factory = nullptr;
    if (!OkOrLog(TRITONBACKEND_ResponseFactoryNew(&factory, request_))) return false;
    OkOrLog(TRITONBACKEND_ResponseFactorySendFlags(factory, kFinal));
    OkOrLog(TRITONBACKEND_ResponseFactoryDelete(factory));
    return true;
  };
  Response* sent = response.release();
  if (sent == nullptr) {
    if (status.ok() && decoupled_ && send_flag()) return;
    if (!OkOrLog(TRITONBACKEND_ResponseNew(&sent, request_))) {
      send_flag();  // The client learns of no error, but its stream can end.
      return;
    }
  }
  Error* error = ToError(status);
  OkOrLog(TRITONBACKEND_ResponseSend(sent, kFinal, error));
  if (error != nullptr) TRITONSERVER_ErrorDelete(error);
}

void Exchange::Release() noexcept {
  unreleased_ = false;
  OkOrLog(TRITONBACKEND_RequestRelease(request_, kReleaseAll));
  execution_->inflight_.Remove();
}

}  // namespace parley::triton
