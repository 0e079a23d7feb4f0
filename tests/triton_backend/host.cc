#include "triton_backend/host.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/status_macros.h"

namespace parley::triton {
namespace {

Host* current = nullptr;

}  // namespace

Host& Host::Current() { return *current; }

Host::Host(EntryPoints entry_points) : entry_points_(entry_points) { current = this; }

Host::~Host() {
  Unload();
  for (const Request& request : requests_) EXPECT_TRUE(request.final && request.released);
  EXPECT_EQ(undeleted, 0);
  current = nullptr;
}

absl::Status Host::StatusOf(Error* error) {
  if (error == nullptr) return absl::OkStatus();
  const absl::Status status = absl::UnknownError(error->text);
  TRITONSERVER_ErrorDelete(error);
  return status;
}

absl::Status Host::Load(const std::string& config, int instances_wanted) {
  model.config = config;
  initialized_ = true;
  PARLEY_RETURN_IF_ERROR(StatusOf(entry_points_.initialize(&backend)));
  model_initialized_ = true;
  PARLEY_RETURN_IF_ERROR(StatusOf(entry_points_.model_initialize(&model)));
  for (int i = 0; i < instances_wanted; ++i) {
    PARLEY_RETURN_IF_ERROR(StatusOf(entry_points_.instance_initialize(&instances.emplace_back())));
  }
  return absl::OkStatus();
}

void Host::Unload() {
  {
    const std::lock_guard lock(mutex);
    calls_until_failure.reset();
  }
  for (Instance& instance : instances) {
    if (instance.finalized) continue;
    EXPECT_EQ(StatusOf(entry_points_.instance_finalize(&instance)), absl::OkStatus());
    const std::lock_guard lock(mutex);
    instance.finalized = true;
  }
  if (std::exchange(model_initialized_, false)) {
    EXPECT_EQ(StatusOf(entry_points_.model_finalize(&model)), absl::OkStatus());
  }
  if (std::exchange(initialized_, false)) {
    EXPECT_EQ(StatusOf(entry_points_.finalize(&backend)), absl::OkStatus());
  }
}

std::vector<Request*> Host::Execute(std::vector<Request> requests, int instance) {
  std::vector<Request*> kept;
  for (Request& given : requests) {
    Request& request = requests_.emplace_back(std::move(given));
    kept.push_back(&request);
    for (Input& input : request.inputs) {
      input.request = &request;
      const std::string& data = input.tensor.data;
      const size_t cut = std::min<size_t>(3, data.size());
      input.pieces = {data.substr(0, cut), "", data.substr(cut)};
    }
  }
  std::vector<Request*> array = kept;
  const absl::Status status =
      StatusOf(entry_points_.execute(&instances[instance], array.data(), array.size()));
  std::ranges::fill(array, nullptr);
  if (status.ok()) return kept;
  for (Request* request : kept) {
    EXPECT_TRUE(request->sent.empty() && !request->released) << "Execute failed: " << status;
    request->sent.push_back({.error = Error{Code::kInternal, std::string(status.message())}});
    request->final = request->released = true;
  }
  return kept;
}

void Host::WaitForRelease(const Request& request) {
  std::unique_lock lock(mutex);
  EXPECT_TRUE(changed.wait_for(lock, std::chrono::minutes(2), [&] { return request.released; }));
}

Error* Host::NewError(Code code, const char* text) {
  const std::lock_guard lock(mutex);
  EXPECT_STRNE(text, "");
  ++undeleted;
  return new Error{code, text};
}

Error* Host::Call(const std::string& function) {
  const bool due = calls_until_failure && (*calls_until_failure)-- == 0;
  if (!due && function != "TRITONBACKEND_" + failing_function) return nullptr;
  failing_function.clear();
  failed_function = function;
  return NewError(Code::kInternal, (function + " failed").c_str());
}

Request Chunk(serving::SequenceId id, uint32_t flags, const std::vector<float>& samples) {
  serving::Tensor tensor{
      .name = "WAV_DATA",
      .type = serving::DataType::kFp32,
      .shape = {1, std::ssize(samples)},
      .data = {reinterpret_cast<const char*>(samples.data()), samples.size() * sizeof(float)}};
  return {.id = std::move(id), .flags = flags, .inputs = {{.tensor = std::move(tensor)}}};
}

std::string LastText(const Request& request) {
  if (!request.final) return "(unanswered)";
  const Request::Sent& last = request.sent.back();
  if (last.error) return last.error->text;
  return last.outputs.contains("TEXT") ? last.outputs.at("TEXT") : "(no text)";
}

}  // namespace parley::triton
