parley_test(triton_backend SOURCES host.cc host_abi.cc library_test.cc plugin_test.cc
  LINK parley_triton_shell ${CMAKE_DL_LIBS})
# The real library finds the host's functions in the program, as it does in Triton.
target_link_options(triton_backend_test PRIVATE
  "LINKER:--export-dynamic-symbol=TRITONBACKEND_*,--export-dynamic-symbol=TRITONSERVER_*")
target_compile_definitions(triton_backend_test PRIVATE
  "PARLEY_TRITON_PLUGIN=\"../backends/kaldi/$<TARGET_FILE_NAME:triton_kaldi>\"")
add_dependencies(triton_backend_test triton_kaldi)
