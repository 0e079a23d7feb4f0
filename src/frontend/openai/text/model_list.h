#pragma once

#include <ctime>

#include "frontend/http/exchange.h"

namespace parley::frontend::openai {

// Each answers the exchange. `created` is given as every model's date.
void ListModels(HttpExchange& exchange, std::time_t created);
// Of the model that the path captures.
void DescribeModel(HttpExchange& exchange, std::time_t created);

}  // namespace parley::frontend::openai
