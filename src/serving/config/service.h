#pragma once

#include <string>

#include "serving/config/model_control.h"
#include "serving/dispatcher.h"
#include "serving/repository.h"
#include "serving/sequence_table.h"
#include "serving/shared_memory.h"
#include "serving/tracer.h"

namespace parley::serving {

// All that a front end translates to. Each part is thread-safe, and outlives the front ends.
struct Service {
  bool ready() const { return !sequences.draining() && control.ready(); }

  std::string name;  // in the server's metadata
  const Repository& models;
  const Dispatcher& dispatcher;
  SequenceTable& sequences;
  ModelControl& control;
  SharedMemory& shared_memory;
  Tracer& tracer;
};

}  // namespace parley::serving
