#pragma once

#include <memory>

#include "speech/stream/span_model.h"

namespace parley::speech {

// Decodes with `main` the languages that it knows, and with `fallback` the rest, and streams that
// translate or have a prompt. `fallback` must detect languages.
//
// It is asked only where `main`'s words lack confidence or do not show their language: first for a
// glance, and then, if that leaves doubt too, for its own words.
std::shared_ptr<SpanModel> WithFallback(std::shared_ptr<SpanModel> main,
                                        std::shared_ptr<SpanModel> fallback);

}  // namespace parley::speech
