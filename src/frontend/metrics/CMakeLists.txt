find_package(prometheus-cpp CONFIG REQUIRED)

parley_layer(frontend_metrics
  SOURCES exposition.cc machine.cc routes.cc
  PUBLIC parley_frontend_http
  PRIVATE prometheus-cpp::core)
