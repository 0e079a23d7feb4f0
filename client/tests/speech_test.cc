#include "parley/client/speech.h"

#include <numeric>

#include "fake_transport.h"

namespace parley::client::test {
namespace {

using testing::ElementsAre;

pb::ModelStreamInferResponse Text(const std::string& id, const std::string& text, bool final) {
  return WithTexts(id, {{"TEXT", text}}, final);
}

SpeechChunk Chunk(size_t samples, bool last = false) {
  std::vector<float> ramp(samples);
  std::iota(ramp.begin(), ramp.end(), 1.0F);
  return {Buffer::Own(std::move(ramp)), last};
}

class SpeechTest : public FakeServerTest {
 protected:
  SpeechTest() {
    options.on_result = results.Callback();
    options.on_end = ends.Callback();
  }

  void Open() {
    stream = SpeechStream::Open(*client, model, options).value();
    peer = server->streams.Take();
  }

  Mailbox<SpeechResult> results;
  Mailbox<Status> ends;
  SpeechModel model = {"kaldi", 0, true, true};
  SpeechOptions options;
  std::shared_ptr<FakeStream> peer;
  SpeechStream stream;
};

TEST_F(SpeechTest, FitsAModelWithFixedChunksThatSendsItsFinalFlagApart) {
  model.fixed_samples = 4;
  options.sample_rate = 8000;
  Open();
  ASSERT_THAT(stream.Push(Chunk(6, true)), IsOk());
  const auto first = peer->Receive().value();
  const auto second = peer->Receive().value();
  EXPECT_THAT(InputOf<float>(first, 0), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(InputOf<float>(second, 0), ElementsAre(5, 6, 0, 0));
  EXPECT_THAT(InputOf<int32_t>(second, 1), ElementsAre(2));
  EXPECT_THAT(second.inputs(0).shape(), ElementsAre(1, 4));
  EXPECT_TRUE(Has(first, "sequence_start") && Has(first, "sample_rate") &&
              Has(second, "sequence_end"));
  EXPECT_FALSE(Has(first, "sequence_end") || Has(second, "sequence_start") ||
               Has(second, "sample_rate"));

  peer->Respond(Text(first.id(), "good", false));
  peer->Respond(EmptyFinal(first.id()));
  peer->Respond(Text(second.id(), "good day", false));
  peer->Respond(EmptyFinal(second.id()));
  peer->End();
  EXPECT_EQ(stream.Finish().value().text, "good day");
  ASSERT_EQ(results.size(), 3);
  EXPECT_FALSE(results.Take().covers_chunk);
  EXPECT_FALSE(results.Take().chunk_done);
  EXPECT_TRUE(results.Take().chunk_done);
}

TEST_F(SpeechTest, RefusesWhatWouldBeHeardWrongly) {
  EXPECT_THAT(stream.Push(Chunk(4)), Fails(StatusCode::kFailedPrecondition, "no stream"));
  model = {"rigid", 4};
  Open();
  EXPECT_THAT(stream.Push(Chunk(6)), Fails(StatusCode::kInvalidArgument, "multiples of 4"));
  EXPECT_THAT(stream.Push({Buffer::Borrow("abc", 3)}),
              Fails(StatusCode::kInvalidArgument, "floats"));
  SpeechChunk spoiled = Chunk(8);
  spoiled.parameters["note"] = "\xff";
  EXPECT_THAT(stream.Push(spoiled), Fails(StatusCode::kInvalidArgument, "note"));
  EXPECT_THAT(stream.Push(Chunk(1, true)), IsOk());
  EXPECT_THAT(InputOf<float>(peer->Receive().value(), 0), ElementsAre(1, 0, 0, 0));
}

TEST_F(SpeechTest, RecordingsFollowOneAnotherAndFailApart) {
  Open();
  const int16_t samples[] = {-32768, 5};
  stream.Push(Chunk(1, true));
  stream.Write(samples, 2);
  const auto first = peer->Receive().value();
  const auto second = peer->Receive().value();
  EXPECT_THAT(InputOf<float>(second, 0), ElementsAre(-32768, 5));
  EXPECT_TRUE(Has(second, "sequence_start"));
  EXPECT_NE(first.parameters().at("sequence_id").int64_param(),
            second.parameters().at("sequence_id").int64_param());
  peer->Respond(Text(second.id(), "two", true));
  peer->Respond(Rejection(first.id(), "RESOURCE_EXHAUSTED: no slot"));
  const SpeechResult good = results.Take();
  EXPECT_EQ(std::tie(good.recording, good.chunk, good.text), std::make_tuple(1U, 1U, "two"));
  const SpeechResult bad = results.Take();
  EXPECT_THAT(bad.status, Fails(StatusCode::kResourceExhausted, "no slot"));
  EXPECT_TRUE(bad.recording == 0 && bad.last_chunk && bad.chunk_done);
  peer->End();
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kUnavailable, "before the recording's end"));
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kResourceExhausted, "no slot"));
}

TEST_F(SpeechTest, UnansweredAudioIsBounded) {
  Mailbox<bool> room;
  options.max_unanswered_samples = 10;
  options.on_room = [&] { room.Put(true); };
  Open();
  EXPECT_THAT(stream.TryPush(Chunk(12)), IsOk());
  const auto request = peer->Receive().value();
  EXPECT_THAT(stream.TryPush(Chunk(1)), Fails(StatusCode::kResourceExhausted, "unanswered"));
  peer->Respond(EmptyFinal(request.id()));
  room.Take();

  std::thread answer([&] {
    while (const auto next = peer->Receive()) peer->Respond(Text(next->id(), "so far", true));
    peer->End();
  });
  OnThreads(2, [&](int) {
    for (int i = 0; i < 100; ++i) EXPECT_THAT(stream.Push(Chunk(6)), IsOk());
  });
  EXPECT_EQ(stream.Finish().value().chunk, 201);
  answer.join();
}

TEST_F(SpeechTest, AnAnswerToNoRequestEndsTheStream) {
  Open();
  peer->Respond(Text("12", "whose?", true));
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kDataLoss, "unknown request"));
}

TEST_F(SpeechTest, ACallbackMayDestroyTheStream) {
  options.on_result = [&](const SpeechResult&) { stream = SpeechStream(); };
  Open();
  stream.Push(Chunk(1));
  peer->Respond(EmptyFinal(peer->Receive()->id()));
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kCancelled, "destroyed"));
}

TEST_F(SpeechTest, FindsTheOnlyModelAndItsShape) {
  pb::ModelStatisticsResponse models;
  pb::ModelMetadataResponse metadata;
  server->on_call = [&](const std::shared_ptr<FakeCall>& call) {
    if (call->method == internal::PathOf("ModelStatistics")) return call->Reply(models);
    call->Reply(metadata);
  };
  for (int version = 0; version < 2; ++version) models.add_model_stats()->set_name("kaldi_online");
  EXPECT_THAT(FindSpeechModel(*client), Fails(StatusCode::kInvalidArgument, "no speech model"));
  auto& audio = *metadata.add_inputs();
  audio.set_name("WAV_DATA");
  audio.add_shape(-1);
  audio.add_shape(8160);
  const SpeechModel found = FindSpeechModel(*client).value();
  EXPECT_EQ(found.name, "kaldi_online");
  EXPECT_EQ(found.fixed_samples, 8160);
  EXPECT_TRUE(found.batched && !found.has_sample_count);
  audio.set_shape(1, int64_t{1} << 40);
  EXPECT_THAT(FindSpeechModel(*client), Fails(StatusCode::kInvalidArgument, "WAV_DATA"));
  models.add_model_stats()->set_name("other");
  EXPECT_THAT(FindSpeechModel(*client), Fails(StatusCode::kInvalidArgument, "kaldi_online, other"));
  audio.set_shape(1, 8160);
  models.add_model_stats()->set_name("default");
  EXPECT_EQ(FindSpeechModel(*client).value().name, "default");
}

}  // namespace
}  // namespace parley::client::test
