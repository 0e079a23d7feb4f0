#include <cmath>
#include <functional>
#include <list>
#include <map>
#include <random>

#include "serving/harness.h"
#include "serving/repository.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using absl::StatusCode;
using serving::Carrier;
using Request = serving::InferRequest;
using Response = serving::InferResponse;

auto NotOpen(const char* why) { return Fails(StatusCode::kInvalidArgument, why); }
auto Full() { return Fails(StatusCode::kUnavailable, "is full"); }

TEST(SequenceTable, RunsOneChunkAtATimeInOrderAndFreesTheSlotBeforeTheFinalResponse) {
  Harness h;
  h.Send(Chunk(7U, kStart, {1}));
  const auto second = h.Send(Chunk(7U, 0, {2}));
  int open_at_reply = -1;
  serving::Infer(*h.table, h.model, Chunk(7U, kEnd, {3}), [&](const Response& response) {
    EXPECT_EQ(Output(response), "1 2 3");
    open_at_reply = h.table->open_sequences();
  });
  h.executor.RunAll();
  EXPECT_EQ(Output(second->at(0)), "1 2");
  EXPECT_EQ(open_at_reply, 0);
  EXPECT_EQ(h.engine.most_chunks_in_flight, 1);
  EXPECT_THAT(h.Ask(Chunk(7U, 0, {4})).status,
              NotOpen(R"(sequence 7 of model "fake" is not open)"));
}

TEST(SequenceTable, KeepsIdKindsAndOwnersApart) {
  Harness h;
  h.Ask(Chunk(7U, kStart, {1}));
  h.Ask(Chunk("7", kStart, {2}));
  Request foreign = Chunk(7U, kEnd, {9});
  foreign.owner = "another key";
  EXPECT_THAT(h.Ask(foreign).status, NotOpen("is not open"));
  EXPECT_EQ(Output(h.Ask(Chunk(7U, kEnd, {3}))), "1 3");
  EXPECT_EQ(Output(h.Ask(Chunk("7", kEnd, {4}))), "2 4");
}

TEST(SequenceTable, RestartsInTheSameSlot) {
  Harness h({.max_sequences = 1});
  const auto old = h.Send(Chunk(1U, kStart, {1}));
  const auto ended = h.Send(Chunk(1U, kStart | kEnd, {2}));
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kStart, {3}))), "3");
  EXPECT_EQ(Output(old->at(0)), "1");
  EXPECT_EQ(Output(ended->at(0)), "2");
  EXPECT_EQ(h.engine.live_streams, 1);
}

TEST(SequenceTable, CountsIdleTimeOnlyWhileNothingIsQueuedOrRunning) {
  Harness h;
  h.Ask(Chunk(1U, kStart, {1}));
  h.clock.Advance(59s);
  h.Send(Chunk(1U, 0, {2}));
  h.clock.Advance(10min);
  h.executor.RunAll();
  h.clock.Advance(59s);
  EXPECT_EQ(Output(h.Ask(Chunk(1U, 0, {3}))), "1 2 3");
  h.clock.Advance(60s - 1ns);
  EXPECT_EQ(h.table->open_sequences(), 1);
  h.clock.Advance(1ns);
  EXPECT_EQ(h.engine.live_streams, 0);
  EXPECT_THAT(h.Ask(Chunk(1U, 0, {4})).status, NotOpen("expired after 60 s"));
}

TEST(SequenceTable, RefusesNewSequencesWhenTheServerOrTheModelIsFull) {
  Harness h({.max_sequences = 2});
  const serving::ModelHandle unlimited = h.model;
  serving::ModelSpec spec = serving::SpeechSpec("small");
  spec.max_sequences = 1;
  h.model = h.Load(spec);
  h.Ask(Chunk(1U, kStart, {1}));
  EXPECT_THAT(h.Ask(Chunk(2U, kStart, {1})).status, Fails(StatusCode::kUnavailable, "small"));
  h.model = unlimited;
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kStart, {1}))), "1");
  EXPECT_THAT(h.Ask(Chunk(2U, kStart, {1})).status, Full());
  EXPECT_THAT(h.Ask(Chunk({}, 0, {1})).status, Full());
  EXPECT_THAT(h.Ask(Chunk(2U, 0, {1})).status, NotOpen("first request was refused"));
}

TEST(SequenceTable, ARefusedStartLeavesNoSequence) {
  Harness h;
  h.Ask(Chunk(1U, kStart, {1}));
  EXPECT_FALSE(h.Ask(Chunk(1U, kStart, {NAN})).status.ok());
  EXPECT_EQ(h.table->open_sequences(), 0);
  EXPECT_THAT(h.Ask(Chunk(1U, 0, {2})).status, NotOpen("first request was refused"));
}

TEST(SequenceTable, ARefusedEndCanBeSentAgainButDoesNotHoldASlot) {
  Harness h({.max_sequences = 1});
  h.Ask(Chunk(1U, kStart, {1}));
  EXPECT_FALSE(h.Ask(Chunk(1U, 0, {NAN})).status.ok());
  EXPECT_THAT(h.Ask(Chunk(2U, kStart, {1})).status, Full());
  EXPECT_FALSE(h.Ask(Chunk(1U, kEnd, {NAN})).status.ok());
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kEnd, {2}))), "1 2");

  h.Ask(Chunk(1U, kStart, {1}));
  h.Ask(Chunk(1U, kEnd, {NAN}));
  EXPECT_EQ(Output(h.Ask(Chunk(2U, kStart, {5}))), "5");
  EXPECT_THAT(h.Ask(Chunk(1U, kEnd, {2})).status, NotOpen("gave its slot to another"));
}

TEST(SequenceTable, ASequenceOutlivesAClosedCarrierUntilItsSlotIsNeeded) {
  Harness h({.max_sequences = 2});
  const auto carrier = std::make_shared<Carrier>();
  h.Ask(Chunk(1U, kStart, {1}, carrier));
  h.clock.Advance(1s);
  h.Ask(Chunk(2U, kStart, {2}, carrier));
  carrier->Close();
  EXPECT_EQ(h.table->active_sequences(), 0);
  EXPECT_EQ(Output(h.Ask(Chunk(3U, kStart, {3}))), "3");
  EXPECT_THAT(h.Ask(Chunk(1U, 0, {4})).status, NotOpen("gave its slot"));
  EXPECT_EQ(Output(h.Ask(Chunk(2U, 0, {4}))), "2 4");
  EXPECT_THAT(h.Ask(Chunk(4U, kStart, {1})).status, Full());
}

TEST(SequenceTable, ALostCarrierTakesOnlyItsOwnRequestsAndSequences) {
  Harness h;
  const auto lost = std::make_shared<Carrier>();
  const auto kept = std::make_shared<Carrier>();
  h.Ask(Chunk("idle", kStart, {1}, lost));
  h.Ask(Chunk("moved", kStart, {1}, lost));
  h.Ask(Chunk("moved", 0, {2}, kept));
  const auto running = h.Send(Chunk("busy", kStart, {1}, lost));
  const auto queued = h.Send(Chunk("busy", 0, {2}, lost));
  const auto reconnected = h.Send(Chunk("busy", kStart, {3}, kept));
  h.table->Lose(*lost);
  h.executor.RunAll();
  EXPECT_EQ(running->at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(queued->at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(Output(reconnected->at(0)), "3");
  EXPECT_EQ(h.table->open_sequences(), 2);
  EXPECT_THAT(h.Ask(Chunk("idle", 0, {2})).status, NotOpen("cut off"));
  EXPECT_EQ(Output(h.Ask(Chunk("moved", kEnd, {3}))), "1 2 3");
  EXPECT_EQ(h.Ask(Chunk("late", kStart, {1}, lost)).status.code(), StatusCode::kCancelled);
}

TEST(SequenceTable, BoundsEachQueue) {
  for (const serving::SequenceLimits limits : {serving::SequenceLimits{.max_queued_requests = 1},
                                               serving::SequenceLimits{.max_queued_bytes = 1}}) {
    Harness h(limits);
    h.Send(Chunk(1U, kStart, {1}));
    h.Send(Chunk(1U, 0, {2}));
    EXPECT_THAT(h.Ask(Chunk(1U, 0, {3})).status,
                Fails(StatusCode::kResourceExhausted, "--max-queued"));
    EXPECT_EQ(Output(h.Ask(Chunk(1U, kEnd, {3}))), "1 2 3");
  }
}

TEST(SequenceTable, AnswersALongQueueOfRefusalsWithoutRecursing) {
  Harness h({.max_queued_requests = 30'000});
  h.Send(Chunk(1U, kStart, {1}));
  for (int i = 0; i < 20'000; ++i) h.Send(Chunk(1U, 0, {NAN}));
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kEnd, {2}))), "1 2");
  EXPECT_EQ(h.model->statistics().Read().failure.count, 20'000);
}

TEST(SequenceTable, DrainingFinishesWhatWasAccepted) {
  Harness h;
  h.Send(Chunk(1U, kStart | kEnd, {1}));
  h.Send(Chunk(1U, kStart, {2}));
  h.table->Drain();
  EXPECT_THAT(h.Ask(Chunk(2U, kStart, {1})).status,
              Fails(StatusCode::kUnavailable, "shutting down"));
  EXPECT_EQ(h.table->active_sequences(), 1);
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kEnd, {3}))), "2 3");
  EXPECT_EQ(h.table->active_sequences(), 0);
}

TEST(SequenceTable, TimesRequestsAndKeepsTheirModelAlive) {
  Harness h;
  h.Send(Chunk(1U, kStart, {1}));
  h.Send(Chunk(1U, 0, {2}));
  h.clock.Advance(3s);
  h.executor.RunAll();
  const serving::Statistics::Totals totals = h.model->statistics().Read();
  EXPECT_EQ(totals.success.time, 6s);
  EXPECT_EQ(totals.queue.time, 3s);

  const std::weak_ptr<serving::Model> model = std::exchange(h.model, nullptr);
  EXPECT_FALSE(model.expired());
  h.clock.Advance(60s);
  EXPECT_TRUE(model.expired());
}

// Its requests run until they are interrupted. The id "stop" interrupts; "copy" has source 1.
class WaitingModel final : public serving::Model {
 public:
  WaitingModel() : Model({.name = "waiting"}, std::make_shared<serving::Statistics>()) {}

  std::shared_ptr<serving::Sequence> NewSequence() override { return std::make_shared<Waiting>(); }
  serving::Capabilities capabilities() const override {
    return {.takes = serving::RequestKind::kGeneration};
  }

 private:
  struct Waiting final : serving::Sequence {
    void Run(serving::Request request, serving::Reply reply) override {
      EXPECT_EQ(request.context.source != nullptr, request.id == "copy");
      if (request.id != "wait") return reply({});
      const auto shared = std::make_shared<serving::Reply>(std::move(reply));
      waits.emplace_back(request.context.interruption, [shared] {
        std::exchange(*shared, nullptr)({.status = absl::CancelledError()});
      });
    }
    void Cancel() override {}

    std::list<std::stop_callback<std::function<void()>>> waits;
  };
};

auto Send(const Harness& h, serving::Request request) {
  auto& generation = request.body.emplace<serving::Generation>();
  if (request.id == "stop") generation.op = serving::Generation::Op::kCancel;
  if (request.id == "copy") generation.source = 1U;
  return h.SendTyped(std::move(request));
}

serving::Response Ask(const Harness& h, serving::Request request) {
  return Send(h, std::move(request))->at(0);
}

TEST(SequenceTable, AnInterruptionEndsWhatCameBeforeItEvenInAFullQueue) {
  Harness h({.max_queued_requests = 1});
  h.model = std::make_shared<WaitingModel>();
  const auto other = Send(h, {.id = "wait", .sequence_id = 1U, .start = true, .owner = "other"});
  const auto first = Send(h, {.id = "wait", .sequence_id = 1U, .start = true});
  const auto second = Send(h, {.id = "wait", .sequence_id = 1U});
  EXPECT_EQ(Ask(h, {.sequence_id = 1U}).status.code(), StatusCode::kResourceExhausted);
  EXPECT_TRUE(Ask(h, {.id = "stop", .sequence_id = 1U}).status.ok());
  EXPECT_EQ(first->at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(second->at(0).status.code(), StatusCode::kCancelled);

  const auto later = Send(h, {.id = "wait", .sequence_id = 1U});
  EXPECT_THAT(*later, testing::IsEmpty());
  EXPECT_THAT(*other, testing::IsEmpty());
  Ask(h, {.id = "stop", .sequence_id = 1U, .end = true});
  Ask(h, {.id = "stop", .sequence_id = 1U, .end = true, .owner = "other"});
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST(SequenceTable, ASourceMustBeOpenAndOfTheSameOwner) {
  Harness h;
  h.model = std::make_shared<WaitingModel>();
  Ask(h, {.sequence_id = 1U, .start = true});
  EXPECT_THAT(Ask(h, {.id = "copy", .sequence_id = 2U, .start = true, .owner = "other"}).status,
              Fails(StatusCode::kNotFound, "sequence 1"));
  EXPECT_TRUE(Ask(h, {.id = "copy", .sequence_id = 2U, .start = true}).status.ok());
  EXPECT_EQ(h.table->open_sequences(), 2);
}

// Clients that do anything at any time. Each sample is a new number, so a transcript shows exactly
// which chunks its sequence was given.
class RandomClients {
 public:
  explicit RandomClients(unsigned seed) : random_(seed) {}

  void Step() {
    const int action = Below(20);
    std::shared_ptr<Carrier>& carrier = carriers_[Below(3)];
    if (carrier == nullptr) carrier = std::make_shared<Carrier>();
    if (action < 9) Send(Below(4) == 0 ? nullptr : carrier);
    if (action >= 9 && action < 17) h_.executor.RunOne();
    if (action == 17) h_.clock.Advance(Below(50) * 1s);
    if (action == 18) h_.table->Lose(*std::exchange(carrier, nullptr));
    if (action == 19) std::exchange(carrier, nullptr)->Close();
    ASSERT_LE(h_.table->open_sequences(), kSlots);
    ASSERT_EQ(h_.engine.live_streams, h_.table->open_sequences());
  }

  void Finish() {
    h_.executor.RunAll();
    EXPECT_THAT(finals_, testing::Each(1));
    EXPECT_GT(h_.model->statistics().Read().success.count, 20);
    EXPECT_EQ(h_.engine.most_chunks_in_flight, 1);
    h_.clock.Advance(60s);
    EXPECT_EQ(h_.table->open_sequences(), 0);
    EXPECT_EQ(h_.table->active_sequences(), 0);
    EXPECT_EQ(h_.clock.timers(), 0);
    for (uint64_t id = 1; id <= kSlots; ++id) {
      EXPECT_EQ(Output(h_.Ask(Chunk(id, kStart, {1}))), "1");
    }
  }

 private:
  static constexpr int kSlots = 3;

  int Below(int bound) { return static_cast<int>(random_() % bound); }

  void Send(std::shared_ptr<Carrier> carrier) {
    const uint64_t id = Below(6);
    const int index = static_cast<int>(finals_.size());
    finals_.push_back(0);
    const int flags = (Below(3) == 0 ? kStart : 0) | (Below(5) == 0 ? kEnd : 0);
    Request request = Chunk(id == 0 ? serving::SequenceId() : id, flags,
                            {Below(12) == 0 ? NAN : static_cast<float>(index)}, std::move(carrier));
    if (Below(12) == 0) request.outputs = {"NO_SUCH_OUTPUT"};
    serving::Infer(h_.dispatcher, h_.model, std::move(request),
                   [=, this](const Response& response) {
                     finals_[index] += response.final ? 1 : 0;
                     if (!response.status.ok()) return;
                     std::string& heard = heard_[id];
                     const bool fresh = id == 0 || (flags & kStart) != 0;
                     EXPECT_TRUE(fresh || !heard.empty()) << "a chunk was taken after END";
                     heard = fresh ? absl::StrCat(index) : absl::StrCat(heard, " ", index);
                     EXPECT_EQ(Output(response), heard);
                     if ((flags & kEnd) != 0) heard.clear();
                   });
  }

  std::mt19937 random_;
  Harness h_{{.max_sequences = kSlots, .max_queued_requests = 2}};
  std::map<int, std::shared_ptr<Carrier>> carriers_;
  std::vector<int> finals_;                // by request
  std::map<uint64_t, std::string> heard_;  // by sequence id
};

TEST(SequenceTable, AnswersEachRequestOnceAndLosesNoSlotWhateverClientsDo) {
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomClients clients(seed);
    for (int step = 0; step < 600 && !HasFailure(); ++step) clients.Step();
    clients.Finish();
  }
}

}  // namespace
}  // namespace parley::test
