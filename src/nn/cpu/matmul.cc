#include "nn/cpu/matmul.h"

#include <oneapi/dnnl/dnnl_threadpool.h>

#include <array>
#include <map>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <tuple>

namespace parley::nn::cpu {
namespace {

using DataType = dnnl::memory::data_type;
using Layout = dnnl::memory::format_tag;

// Never destroyed: workers may still run while the process exits.
const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

struct Kernel {
  std::once_flag generated;
  dnnl::primitive_desc description;
  dnnl::primitive primitive;
};

struct Operands {
  dnnl::memory in;
  dnnl::memory out;
};

dnnl::primitive_attr Attributes() {
  dnnl_threadpool_interop_set_max_concurrency(1);  // holds for the calling thread only
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::primitive_desc Describe(int rows, const dnnl::memory::desc& weights) {
  const bool int8 = weights.get_data_type() == DataType::s8;
  const dnnl::memory::dims size = weights.get_dims();
  return dnnl::matmul::primitive_desc(
      Engine(), {{rows, size[0]}, int8 ? DataType::u8 : DataType::f32, Layout::ab}, weights,
      {{rows, size[1]}, int8 ? DataType::s32 : DataType::f32, Layout::ab}, Attributes());
}

}  // namespace

bool HasExactInt8Sums() {
#ifdef __x86_64__
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  return has(dnnl::cpu_isa::avx512_core_vnni) ||
         dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2_vnni ||
         dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2_vnni_2;
#else
  return true;
#endif
}

struct MatMulContext::State {
  dnnl::stream stream{Engine()};  // without a thread pool, so it runs on the caller's thread
  dnnl::memory scratch;
  size_t scratch_bytes = 0;
  std::map<std::tuple<int, int, int, WeightType>, Operands> operands;
};

MatMulContext::MatMulContext() : state_(std::make_unique<State>()) {}
MatMulContext::~MatMulContext() = default;

struct MatMul::State {
  int outputs = 0;
  int inputs = 0;
  WeightType type = WeightType::kFp32;
  dnnl::memory weights;
  std::array<Kernel, kTileRows / kRowStep> kernels;
};

MatMul::MatMul(const void* weights, int outputs, int inputs, WeightType type)
    : state_(std::make_unique<State>(outputs, inputs, type)) {
  const DataType data_type = type == WeightType::kReduced ? DataType::s8 : DataType::f32;
  const dnnl::memory::desc given({inputs, outputs}, data_type, Layout::ba);
  const dnnl::memory::desc packed =
      Describe(kTileRows, {given.get_dims(), data_type, Layout::any}).weights_desc();
  state_->weights = dnnl::memory(packed, Engine());
  dnnl::memory plain(given, Engine(), const_cast<void*>(weights));
  dnnl::stream stream(Engine());
  dnnl::reorder(plain, state_->weights).execute(stream, plain, state_->weights);
  stream.wait();
}

MatMul::~MatMul() = default;

bool MatMul::IsOptimized(int rows) const {
  // oneDNN silently falls back on its reference kernels, which are a hundred times slower.
  const dnnl::primitive_desc description = Describe(rows, state_->weights.get_desc());
  return !std::string_view(description.impl_info_str()).starts_with("ref");
}

void MatMul::Run(const void* in, int rows, void* out, MatMulContext& context) const {
  const int steps = (rows + kRowStep - 1) / kRowStep;
  Kernel& kernel = state_->kernels[steps - 1];
  std::call_once(kernel.generated, [&] {
    kernel.description = Describe(steps * kRowStep, state_->weights.get_desc());
    kernel.primitive = dnnl::primitive(kernel.description);
  });

  MatMulContext::State& local = *context.state_;
  Operands& operands = local.operands[{steps, state_->outputs, state_->inputs, state_->type}];
  if (!operands.out) {
    operands.in = dnnl::memory(kernel.description.src_desc(), Engine(), DNNL_MEMORY_NONE);
    if (const dnnl::memory::desc need = kernel.description.scratchpad_desc();
        !local.scratch || need.get_size() > local.scratch_bytes) {
      local.scratch = dnnl::memory(need, Engine());
      local.scratch_bytes = need.get_size();
    }
    operands.out = dnnl::memory(kernel.description.dst_desc(), Engine(), DNNL_MEMORY_NONE);
  }
  operands.in.set_data_handle(const_cast<void*>(in));
  operands.out.set_data_handle(out);

  // The C call, because the C++ one takes a hash map that would be built each time.
  const std::array<dnnl_exec_arg_t, 4> arguments = {{{DNNL_ARG_SRC, operands.in.get()},
                                                     {DNNL_ARG_WEIGHTS, state_->weights.get()},
                                                     {DNNL_ARG_DST, operands.out.get()},
                                                     {DNNL_ARG_SCRATCHPAD, local.scratch.get()}}};
  dnnl::error::wrap_c_api(dnnl_primitive_execute(kernel.primitive.get(), local.stream.get(),
                                                 arguments.size(), arguments.data()),
                          "a matrix product failed");
}

}  // namespace parley::nn::cpu
