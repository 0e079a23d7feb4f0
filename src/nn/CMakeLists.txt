find_package(dnnl CONFIG REQUIRED)

parley_layer(nn
  SOURCES cpu/cpu_device.cc cpu/matmul.cc cpu/row_kernels.cc
  PRIVATE DNNL::dnnl parley_highway)
