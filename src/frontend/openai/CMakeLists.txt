add_subdirectory(text)

parley_layer(frontend_openai_errors
  SOURCES errors.cc
  PUBLIC parley_frontend_http
  PRIVATE absl::cord)

parley_layer(frontend_openai
  SOURCES routes.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_frontend_openai_errors)
