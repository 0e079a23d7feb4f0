find_package(simdjson CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

parley_layer(frontend_kserve
  SOURCES compression.cc description_routes.cc inference_routes.cc json_tensors.cc json_view.cc
          management_routes.cc message_json.cc query.cc requests.cc responses.cc
  PUBLIC parley_frontend_http
  PRIVATE parley_frontend_triton parley_proto simdjson::simdjson ZLIB::ZLIB)
