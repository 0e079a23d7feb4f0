#include "devices/devices.h"

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "nn/cpu/cpu_device.h"
#include "nn/gpu/gpu_device.h"

namespace parley {
namespace {

using Kind = DeviceId::Kind;
using nn::gpu::GpuDevice;

constexpr const char* kNoMemory = "out of memory; try again later";

struct OpenGpus {
  static OpenGpus& Shared() {
    static auto* const gpus = new OpenGpus;
    return *gpus;
  }

  std::mutex mutex;
  std::map<std::pair<Kind, int>, std::unique_ptr<GpuDevice>> devices;  // guarded by mutex
};

absl::StatusOr<const GpuDevice*> OpenGpu(DeviceId id) try {
  if (id.kind == Kind::kEmulated && id.index != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no emulated GPU ", id.index, "; the only one is 0"));
  }
  OpenGpus& gpus = OpenGpus::Shared();
  const std::scoped_lock lock(gpus.mutex);
  const std::pair key(id.kind, id.index);
  if (!gpus.devices.contains(key)) {
    gpus.devices.emplace(
        key, std::make_unique<GpuDevice>(id.kind == Kind::kCuda ? nn::gpu::OpenCuda(id.index)
                                                                : nn::gpu::OpenEmulator()));
    // Once more, so that the workers stop before CUDA's own handler ends it.
    std::atexit([] { WorkerPool::Shared().Halt(); });
  }
  return gpus.devices[key].get();
} catch (const nn::gpu::Fault& fault) {
  return absl::FailedPreconditionError(fault.what());
}

template <typename Use>
absl::Status WithContext(DeviceId id, const Use& use) try {
  PARLEY_ASSIGN_OR_RETURN(const GpuDevice* device, OpenGpu(id));
  const std::unique_ptr<nn::Queue> queue = device->NewQueue();
  use(GpuDevice::ContextOf(*queue));
  queue->Wait();
  return absl::OkStatus();
} catch (const std::exception& error) {
  return StatusFromException(error, kNoMemory);
}

}  // namespace

std::optional<DeviceId> DeviceNamed(std::string_view name) {
  if (name == "cpu") return DeviceId{Kind::kCpu};
  if (name == "cuda") return DeviceId{Kind::kCuda};
  if (name == "emulated") return DeviceId{Kind::kEmulated};
  int index = 0;
  if (absl::ConsumePrefix(&name, "cuda:") && absl::SimpleAtoi(name, &index) && index >= 0) {
    return DeviceId{Kind::kCuda, index};
  }
  return std::nullopt;
}

std::optional<Precision> PrecisionNamed(std::string_view name) {
  if (name == "auto") return Precision::kAuto;
  if (name == "fp32") return Precision::kFp32;
  if (name == "fp16") return Precision::kFp16;
  if (name == "int8") return Precision::kInt8;
  if (name == "int4") return Precision::kInt4;
  return std::nullopt;
}

absl::StatusOr<const nn::Device*> OpenDevice(DeviceId id) {
  if (!id.is_gpu()) return &nn::CpuDevice();
  return OpenGpu(id);
}

absl::StatusOr<Placement> Place(DeviceId id, Precision precision) {
  const Precision usual = id.is_gpu() ? Precision::kFp16 : Precision::kInt8;
  if (precision == Precision::kAuto) precision = usual;
  if (precision != Precision::kFp32 && (precision == Precision::kFp16) != id.is_gpu()) {
    return absl::InvalidArgumentError(
        id.is_gpu() ? "a GPU does not compute in int8 or int4; use the precision auto, fp16 or fp32"
                    : "the CPU does not compute in fp16; use the precision auto, int8 or fp32");
  }
  PARLEY_ASSIGN_OR_RETURN(const nn::Device* device, OpenDevice(id));
  Placement placement{*device, precision, {}};
  if (id.is_gpu()) {
    placement.notes.push_back(absl::StrCat(
        "it runs on ", device->gpu()->processor().name(), " in ",
        precision == Precision::kFp16 ? "fp16" : "fp32",
        id.kind == DeviceId::Kind::kEmulated ? "; emulated kernels are slow, and never run on a GPU"
                                             : ""));
  }
  return placement;
}

absl::Status StatusFromException(const std::exception& error, std::string_view out_of_memory) {
  if (dynamic_cast<const nn::gpu::OutOfMemory*>(&error) != nullptr) {
    return absl::ResourceExhaustedError(error.what());
  }
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr
             ? absl::ResourceExhaustedError(out_of_memory)
             : absl::InternalError(error.what());
}

std::vector<GpuMemoryUse> MeasureGpus() {
  OpenGpus& gpus = OpenGpus::Shared();
  const std::scoped_lock lock(gpus.mutex);
  std::vector<GpuMemoryUse> uses;
  for (const auto& [key, device] : gpus.devices) {
    try {
      const nn::gpu::MemoryUse use = device->processor().memory();
      uses.push_back({device->processor().uuid(), use.total, use.used});
    } catch (const nn::gpu::Fault&) {
      continue;  // its models' requests say why
    }
  }
  return uses;
}

absl::StatusOr<std::shared_ptr<std::byte>> OpenSharedOnGpu(DeviceId id, std::string_view handle,
                                                           size_t bytes) try {
  PARLEY_ASSIGN_OR_RETURN(const GpuDevice* device, OpenGpu(id));
  return device->processor().OpenShared(handle, bytes);
} catch (const nn::gpu::Fault& fault) {
  return absl::InvalidArgumentError(fault.what());
}

absl::Status ReadFromGpu(DeviceId id, const void* from, std::span<char> to) {
  return WithContext(id, [&](nn::gpu::StreamContext& context) {
    context.Download(from, std::as_writable_bytes(to));
  });
}

absl::Status WriteToGpu(DeviceId id, std::string_view from, void* to) {
  return WithContext(id, [&](nn::gpu::StreamContext& context) {
    context.Upload(std::as_bytes(std::span(from)), to);
  });
}

}  // namespace parley
