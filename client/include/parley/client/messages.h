// The protocol's protobuf messages, for reading metadata, configs, statistics and settings.
// Slow to compile, so no other header of the client includes it.
#pragma once

#include "grpc_service.pb.h"  // IWYU pragma: export
#include "model_config.pb.h"  // IWYU pragma: export
