#pragma once

#include <memory>

#include "parley/engine.h"
#include "serving/meter.h"

namespace parley::serving {

// The same engine, whose sessions add to the meter's LanguageReadings, whoever opens them.
std::unique_ptr<Engine> WithMeter(std::unique_ptr<Engine> engine, std::shared_ptr<Meter> meter);

}  // namespace parley::serving
