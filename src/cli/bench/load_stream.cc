#include "cli/bench/load_stream.h"

#include <cstring>
#include <limits>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "cli/common/server_flags.h"

namespace parley::cli {
namespace {

LoadResponse Decode(const client::InferResult& result) {
  LoadResponse response = {.status = FromClient(result.status()), .final = result.final()};
  if (!absl::SimpleAtoi(result.id(), &response.id)) response.id = 0;
  const client::Output* text = result.ok() ? result.Find("TEXT") : nullptr;
  if (text == nullptr) return response;
  // Not InferResult::Strings: a server under test need not declare the type and the shape.
  uint32_t length = 0;
  if (text->bytes.size() >= sizeof(length))
    std::memcpy(&length, text->bytes.data(), sizeof(length));
  if (text->bytes.size() < sizeof(length) + length) {
    response.status = absl::DataLossError("the server's output TEXT is cut short");
  } else {
    response.text = text->bytes.substr(sizeof(length), length);
  }
  return response;
}

class ClientStream final : public LoadStream {
 public:
  ClientStream(const SpeechServer& server, client::Stream stream)
      : server_(server), stream_(std::move(stream)) {}

  ~ClientStream() override {
    stream_.Cancel();
    stream_.Detach();
  }

  void Send(const LoadRequest& in) override {
    client::InferRequest request = client::MakeSpeechRequest(server_.model, in.samples);
    request.id = absl::StrCat(in.id);
    request.sequence_id = in.sequence_id;
    request.sequence_start = in.start;
    request.sequence_end = in.end;
    // Naming no output would ask for all. CTM is one that only a last chunk gets.
    request.outputs.emplace_back(in.wants_text ? "TEXT" : "CTM");
    if (in.start) request.parameters["sample_rate"] = int64_t{in.sample_rate};
    // A request that is refused must not go missing in silence.
    if (!stream_.TrySend(request).ok() && stream_.running()) stream_.Cancel();
  }

 private:
  const SpeechServer& server_;
  client::Stream stream_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoadStream>> StartLoadStream(const SpeechServer& server,
                                                            LoadStream::Handlers handlers) {
  constexpr size_t kUnlimited = std::numeric_limits<int64_t>::max();
  client::StatusOr<client::Stream> stream = server.client.StartStream(
      {.on_response = [on_response = std::move(handlers.on_response)](
                          const client::InferResult& result) { on_response(Decode(result)); },
       .on_end = [on_end = std::move(handlers.on_end), address = server.client.address()](
                     const client::Status& end) { on_end(StreamLost(address, end)); },
       // A full queue would slow the speaker. Queued requests share the recordings' memory.
       .max_queued_bytes = kUnlimited,
       .max_queued_messages = kUnlimited,
       .statistics = false});
  if (!stream.ok()) return FromClient(stream.status());
  return std::make_unique<ClientStream>(server, *std::move(stream));
}

}  // namespace parley::cli
