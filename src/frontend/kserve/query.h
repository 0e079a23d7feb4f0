#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "frontend/http/router.h"
#include "frontend/kserve/json_view.h"
#include "frontend/triton/typed_query.h"

namespace parley::frontend::kserve {

using Body = absl::StatusOr<std::string>;

// The handler of a route that is not for inference. It makes the message of the gRPC call that does
// the same, and writes that call's answer as JSON.
class Query {
 public:
  template <typename In, typename Out>
  Query(std::string_view method, absl::Status (*read)(const HttpRequest&, JsonView body, In&),
        Body (*write)(const Out&))
      : method_(method),
        read_([read](const HttpRequest& http, JsonView body) -> Body {
          In in;
          PARLEY_RETURN_IF_ERROR(read(http, body, in));
          return in.SerializeAsString();
        }),
        write_([write](std::string_view answer) -> Body {
          Out out;
          PARLEY_RETURN_IF_ERROR(ParseQuery(answer, out));
          return write(out);
        }) {}

  void operator()(const Exchange& exchange) const;

  std::string_view method() const { return method_; }

 private:
  // Runs the query, which ends the exchange later unless an error is returned. Thread-safe.
  absl::Status Run(const Exchange& exchange, std::string_view body) const;

  std::string_view method_;
  // These give and take serialized messages.
  std::function<Body(const HttpRequest&, JsonView)> read_;
  std::function<Body(std::string_view)> write_;
};

}  // namespace parley::frontend::kserve
