// Which client reaches which sequence.
#include <functional>
#include <map>

#include "absl/strings/str_cat.h"
#include "serving/harness.h"
#include "support/random.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using serving::ClientId;
using testing::HasSubstr;
using Op = serving::Generation::Op;

// Answers each request at once with all that its sequence was told, which a clone inherits.
class Recorder final : public serving::Model {
 public:
  Recorder()
      : Model({.name = "recorder", .idle_limit = 60s}, std::make_shared<serving::Statistics>()) {}

  std::shared_ptr<serving::Sequence> NewSequence() override { return std::make_shared<History>(); }
  serving::Capabilities capabilities() const override {
    return {.takes = serving::RequestKind::kGeneration};
  }

 private:
  struct History final : serving::Sequence {
    void Run(serving::Request request, serving::Reply reply) override {
      if (request.context.source) text = static_cast<History&>(*request.context.source).text;
      text += request.id;
      reply({.event = Transcript{.text = text}});
    }
    void Cancel() override {}

    std::string text;
  };
};

absl::StatusOr<ClientId> Identify(std::map<std::string, std::string_view> headers,
                                  uint64_t connection, uint64_t stream = 0) {
  return ClientId::From([&](const char* name) { return headers[name]; }, connection, stream);
}

// A stream, or the unary calls of a connection.
struct Line {
  std::string key;
  ClientId client;
  std::shared_ptr<serving::Carrier> stream;
};

Line Unary(uint64_t connection, std::string key = "", std::string_view token = "") {
  return {std::move(key), Must(Identify({{"parley-client", token}}, connection)), nullptr};
}

Line Stream(uint64_t connection, std::string key = "", std::string_view token = "") {
  return {std::move(key),
          Must(Identify({{"parley-client", token}}, connection, ClientId::NewNumber())),
          std::make_shared<serving::Carrier>()};
}

struct Server : Harness {
  Server() { model = std::make_shared<Recorder>(); }

  // The sequence's text, or the error.
  std::string Send(const Line& line, uint64_t id, int flags, std::string text,
                   serving::Generation body = {}) const {
    const auto responses =
        SendTyped({.id = std::move(text),
                   .sequence_id = id,
                   .start = (flags & kStart) != 0,
                   .end = (flags & kEnd) != 0,
                   .owner = line.key,
                   .client = line.client,
                   .carrier = line.stream ? line.stream : std::make_shared<serving::Carrier>(),
                   .body = std::move(body)});
    const serving::Response& response = responses->at(0);
    return response.status.ok() ? std::get<Transcript>(response.event).text
                                : response.status.ToString();
  }

  std::string Start(const Line& line, std::string text) const {
    return Send(line, 1, kStart, std::move(text));
  }
  std::string Say(const Line& line, std::string text) const {
    return Send(line, 1, 0, std::move(text));
  }
  // What status, cancel and clone tell of sequence 1.
  std::vector<std::string> Visit(const Line& line) const {
    return {Send(line, 1, 0, "", {.op = Op::kStatus}), Send(line, 1, 0, "", {.op = Op::kCancel}),
            Send(line, 9, kStart | kEnd, "", {.op = Op::kClone, .source = 1U})};
  }
};

constexpr const char* kToken = "0123456789abcdef";

auto NotOpen() { return testing::AllOf(HasSubstr("is not open"), HasSubstr("parley-client")); }
auto Ambiguous() { return testing::AllOf(HasSubstr("more than one"), HasSubstr("parley-client")); }

TEST(SequenceClients, AStrangerGetsTheSameAnswerAsIfThereWereNoSequence) {
  for (const Line& owner : {Unary(1), Stream(1), Unary(2, "", kToken), Stream(1, "key")}) {
    Server server;
    const std::vector<std::string> without = server.Visit(Unary(2));
    EXPECT_THAT(without, testing::Each(NotOpen()));
    server.Start(owner, "a");
    EXPECT_EQ(server.Visit(Unary(2)), without);
    if (owner.stream) owner.stream->Close();
    EXPECT_EQ(server.Visit(Stream(2)), without);
    server.clock.Advance(60s);
    EXPECT_EQ(server.Visit(Unary(2)), without);
    EXPECT_THAT(server.Say(owner, "b"), HasSubstr("expired"));
  }
}

TEST(SequenceClients, AnOpenStreamTakesOnlyVisitsInUnaryCallsOnItsConnection) {
  for (const std::string key : {"", "key"}) {
    Server server;
    const Line stream = Stream(1, key);
    server.Start(stream, "a");
    EXPECT_THAT(server.Visit(Stream(1, key)), testing::Each(NotOpen()));
    EXPECT_THAT(server.Visit(Unary(2, key)), testing::Each(NotOpen()));
    EXPECT_THAT(server.Say(Unary(1, key), "x"), NotOpen());
    EXPECT_THAT(server.Send(Unary(1, key), 1, kEnd, "", {.op = Op::kStatus}), NotOpen());
    EXPECT_THAT(server.Visit(Unary(1, key)), testing::Each("a"));
    server.table->Lose(*stream.stream);
    EXPECT_EQ(server.table->open_sequences(), 0);
    EXPECT_THAT(server.Say(Stream(1, key), "b"), HasSubstr("cut off"));
  }
}

TEST(SequenceClients, ARequestThatFitsTwoSequencesIsRefused) {
  Server server;
  const Line ann = Stream(1);
  const Line bob = Stream(1);
  server.Start(ann, "a");
  server.Start(Unary(1), "u");
  EXPECT_THAT(server.Visit(Unary(1)), testing::Each(Ambiguous()));
  EXPECT_EQ(server.Send(Unary(1), 1, kEnd, "v"), "uv");
  server.Start(bob, "b");
  EXPECT_THAT(server.Visit(Unary(1)), testing::Each(Ambiguous()));
  ann.stream->Close();
  bob.stream->Close();
  EXPECT_THAT(server.Say(Stream(1), "x"), Ambiguous());
}

TEST(SequenceClients, TheNextCallOnTheConnectionTakesOverFromAClosedStream) {
  Server server;
  const Line first = Stream(1);
  const Line second = Stream(1);
  server.Start(first, "a");
  first.stream->Close();
  EXPECT_EQ(server.Say(second, "b"), "ab");
  EXPECT_THAT(server.Say(Stream(1), "x"), NotOpen());
  second.stream->Close();
  EXPECT_EQ(server.Say(Unary(1), "c"), "abc");
  EXPECT_EQ(server.Start(Unary(1), "d"), "d");
  EXPECT_EQ(server.table->open_sequences(), 1);
}

TEST(SequenceClients, AClientWhoseSequenceExpiredDoesNotSlipIntoAnother) {
  Server server;
  const Line ann = Stream(1);
  server.Start(ann, "a");
  server.clock.Advance(60s);
  server.Start(Unary(1), "u");
  EXPECT_THAT(server.Say(ann, "b"), HasSubstr("expired"));
}

TEST(SequenceClients, AKeyLetsASequenceChangeItsConnectionWhileItIsTheOnlyOne) {
  Server server;
  server.Start(Unary(1, "key"), "a");
  EXPECT_EQ(server.Say(Unary(2, "key"), "b"), "ab");
  server.clock.Advance(30s);
  EXPECT_EQ(server.Start(Unary(3, "key"), "x"), "x");
  EXPECT_THAT(server.Say(Unary(4, "key"), "c"), Ambiguous());
  server.clock.Advance(30s);
  EXPECT_THAT(server.Say(Unary(5, "key"), "c"), Ambiguous());
  EXPECT_EQ(server.Say(Unary(3, "key"), "y"), "xy");
}

TEST(SequenceClients, ATokenReachesItsSequencesFromAnyCallButOnlyWithTheirKey) {
  Server server;
  const Line stream = Stream(1, "key", kToken);
  server.Start(stream, "a");
  EXPECT_EQ(server.Say(Unary(2, "key", kToken), "b"), "ab");
  EXPECT_THAT(server.Visit(Stream(3, "key", kToken)), testing::Each("ab"));
  EXPECT_THAT(server.Visit(Unary(1, "key")), testing::Each(NotOpen()));
  EXPECT_THAT(server.Say(Unary(1, "", kToken), "x"), HasSubstr("is not open"));
}

TEST(SequenceClients, HeadersAreBoundedAndCannotNameADirectConnection) {
  const auto invalid = [](const char* why) {
    return Fails(absl::StatusCode::kInvalidArgument, why);
  };
  EXPECT_THAT(Identify({{"parley-client", "me"}}, 1), invalid("parley-client has 2"));
  EXPECT_THAT(Identify({{"parley-connection", std::string(129, 'x')}}, 1),
              invalid("parley-connection has 129"));
  EXPECT_NE(Must(Identify({{"parley-connection", "1000000000000000"}}, 1)),
            Unary(1'000'000'000'000'000).client);
  EXPECT_EQ(Must(Identify({{"parley-connection", kToken}}, 1)),
            Must(Identify({{"parley-connection", kToken}}, 2)));
}

TEST(SequenceClients, AForwardedAddressDividesAConnectionAndJoinsNone) {
  const auto from = [](std::string_view address, uint64_t connection) {
    return Must(Identify({{"x-forwarded-for", address}}, connection));
  };
  EXPECT_EQ(from("192.0.2.1", 1), from("192.0.2.1", 1));
  EXPECT_NE(from("192.0.2.1", 1), from("192.0.2.2", 1));
  EXPECT_NE(from("192.0.2.1", 1), from("192.0.2.1", 2));
  EXPECT_LT(from(std::string(9999, '1'), 1).connection.size(), ClientId::kMaxHeaderBytes);
}

// Clients of every kind share three ids. Each must get just what it would get from a server of its
// own, which a map stands for.
TEST(SequenceClients, EachClientIsServedAsIfItWereAlone) {
  struct Client {
    std::function<Line()> connect;
    bool shares = false;  // a key or a connection, by which an id that it never began may be found
    Line line;
    std::map<uint64_t, std::string> open;
  };
  for (int seed = 0; seed < 50 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Server server;
    std::vector<Client> clients = {
        {[] { return Unary(1); }},
        {[] { return Unary(2); }},
        {[] { return Stream(3); }},
        {[] { return Stream(3); }},
        {[] { return Stream(4, "key"); }, true},
        {[] { return Unary(5, "key"); }, true},
        {[] { return Unary(6, "key"); }, true},
        {[&] { return Unary(random.Int(1, 6), "", kToken); }},
        {[&] { return Unary(random.Int(1, 6), "key", kToken); }},
        {[&] { return Stream(random.Int(1, 6), "", "another 16 bytes"); }}};
    for (Client& client : clients) client.line = client.connect();

    for (int step = 0; step < 500 && !HasFailure(); ++step) {
      Client& client = clients[random.Int(0, std::ssize(clients) - 1)];
      const int action = random.Int(0, 9);
      if (action == 0 && client.line.stream) {
        server.table->Lose(*client.line.stream);
        client.open.clear();
      }
      if (action == 0) client.line = client.connect();

      const uint64_t id = random.Int(1, 3);
      const uint64_t source = random.Int(1, 3);
      const bool clones = action == 1;
      const bool starts = action <= 3;
      const bool ends = random.Int(0, 5) == 0;
      const bool finds = clones ? client.open.contains(source) : starts || client.open.contains(id);
      if (!finds && client.shares) continue;
      serving::Generation body;
      if (clones) body = {.op = Op::kClone, .source = source};
      if (action == 4) body.op = Op::kCancel;
      if (action == 5) body.op = Op::kStatus;
      const std::string word = absl::StrCat(" ", step);
      const std::string answer = server.Send(
          client.line, id, (starts ? kStart : 0) | (ends ? kEnd : 0), word, std::move(body));

      if (finds) {
        client.open[id] = (clones ? client.open[source] : starts ? "" : client.open[id]) + word;
        EXPECT_EQ(answer, client.open[id]);
      } else {
        EXPECT_THAT(answer, testing::StartsWith(clones ? "NOT_FOUND" : "INVALID_ARGUMENT"));
      }
      if (ends || !finds) client.open.erase(id);
      size_t open = 0;
      for (const Client& each : clients) open += each.open.size();
      EXPECT_EQ(server.table->open_sequences(), open);
    }
  }
}

}  // namespace
}  // namespace parley::test
