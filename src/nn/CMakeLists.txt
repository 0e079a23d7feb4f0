find_package(dnnl CONFIG REQUIRED)

parley_layer(nn
  SOURCES cpu/attention.cc cpu/cpu_device.cc cpu/instruction_sets.cc cpu/kv_pages.cc cpu/matmul.cc
          cpu/cross_kv.cc cpu/cross_attention.cc cpu/projection.cc cpu/row_kernels.cc
          cpu/int16_matmul.cc cpu/sequence_ops.cc
  PRIVATE DNNL::dnnl parley_highway)
parley_add_gpu_device(parley_nn)
