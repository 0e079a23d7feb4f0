// What the client writes is read back by protobuf, and what it reads is written by protobuf.
#include "codec.h"

#include <random>

#include "allocation_count.h"
#include "fake_transport.h"

namespace parley::client::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using testing::ElementsAre;
using CodecTest = FakeServerTest;

constexpr size_t kLarge = 16 << 20;
constexpr size_t kSlack = 1 << 16;

pb::ModelInferRequest OnWire(const InferRequest& request) {
  return Parsed<pb::ModelInferRequest>(internal::EncodeRequest(request).value());
}

InferResult Decoded(const pb::ModelInferResponse& response) {
  return internal::DecodeResponse(Serialized(response), "");
}

InferResult WithRaw(const std::string& datatype, const Shape& shape, const std::string& raw) {
  pb::ModelInferResponse response;
  AddOutput(response, "X", datatype, shape);
  response.add_raw_output_contents(raw);
  return Decoded(response);
}

Message InPieces(const std::string& bytes, const std::function<size_t()>& next_size) {
  const Buffer whole = Buffer::Own(bytes);
  Message pieces;
  for (size_t at = 0; at < whole.size(); at += pieces.back().size()) {
    pieces.push_back(whole.Slice(at, next_size()));
  }
  return pieces;
}

TEST_F(CodecTest, EveryPartOfARequestReachesTheWire) {
  InferRequest request("m");
  request.version = "2";
  request.sequence_id = UINT64_MAX;
  request.sequence_end = true;
  request.priority = 3;
  request.queue_timeout = 5ms;
  request.parameters = {{"text", "é€😀"}, {"whole", 4}, {"real", 0.5}, {"flag", true}};
  request.inputs = {Input::InSharedMemory("A", "FP16", {2}, {"region", 4, 8}),
                    Input::Of("B", {2}, std::vector<std::string>{"", "ab"}),
                    Input::Of("C", {2}, std::vector<bool>{true, false})};
  request.outputs = {"Y", "Z"};
  request.outputs[1].class_count = 5;
  const pb::ModelInferRequest wire = OnWire(request);
  const auto& parameters = wire.parameters();
  EXPECT_EQ(wire.model_version(), "2");
  EXPECT_EQ(parameters.size(), 8);
  EXPECT_EQ(parameters.at("sequence_id").int64_param(), -1);
  EXPECT_TRUE(parameters.at("sequence_end").bool_param());
  EXPECT_EQ(parameters.at("priority").int64_param(), 3);
  EXPECT_EQ(parameters.at("timeout").int64_param(), 5000);
  EXPECT_EQ(parameters.at("text").string_param(), "é€😀");
  EXPECT_EQ(parameters.at("whole").int64_param(), 4);
  EXPECT_EQ(parameters.at("real").double_param(), 0.5);
  EXPECT_EQ(wire.inputs(0).parameters().at("shared_memory_offset").int64_param(), 8);
  EXPECT_EQ(wire.outputs(1).parameters().at("classification").int64_param(), 5);
  EXPECT_THAT(wire.raw_input_contents(), ElementsAre("\0\0\0\0\2\0\0\0ab"s, "\1\0"s));
}

TEST_F(CodecTest, TensorsOfAnyPiecesComeBackWhole) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::string source(20000, 0);
  for (char& byte : source) byte = static_cast<char>(random());
  const Buffer owned = Buffer::Own(source);
  for (int round = 0; round < 100; ++round) {
    InferRequest request("m");
    std::vector<std::string> expected(random() % 4);
    for (std::string& bytes : expected) {
      Input& input = request.inputs.emplace_back();
      for (size_t count = random() % 4; count > 0; --count) {
        const Buffer part =
            owned.Slice(random() % 10000, random() % (random() % 2 == 0 ? 3 : 9000));
        input.data.push_back(random() % 2 == 0 ? part : Buffer::Borrow(part.data(), part.size()));
        bytes.append(part.view());
      }
    }
    const InferResult result = internal::DecodeResponse(
        InPieces(Echo(OnWire(request)).SerializeAsString(), [&] { return random() % 300; }), "");
    ASSERT_EQ(result.outputs().size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_EQ(result.outputs()[i].bytes, expected[i]);
  }
}

TEST_F(CodecTest, ATensorIsCopiedOnceIfBorrowedAndNeverIfOwned) {
  const std::vector<uint8_t> bytes(kLarge);
  InferRequest borrowing("m");
  borrowing.inputs = {Input::Borrow("X", {kLarge}, bytes.data(), kLarge / 2)};
  borrowing.inputs[0].data.push_back(Buffer::Borrow(&bytes[kLarge / 2], kLarge / 2));
  InferRequest owning("m");
  owning.inputs = {Input::Of("X", {kLarge}, bytes)};
  server->on_call = [](const auto& call) { call->End({StatusCode::kAborted, ""}); };
  Stream stream = client->StartStream().value();
  const std::function<void(const InferRequest&)> ways[] = {
      [&](const InferRequest& request) { client->Infer(request); },
      [&](const InferRequest& request) { client->AsyncInfer(request, nullptr); },
      [&](const InferRequest& request) { client->InferMulti({request}); },
      [&](const InferRequest& request) { EXPECT_THAT(stream.Send(request), IsOk()); }};
  for (const auto& send : ways) {
    const size_t start = AllocatedBytes();
    send(owning);
    EXPECT_LT(AllocatedBytes() - start, kSlack);
    send(borrowing);
    EXPECT_NEAR(AllocatedBytes() - start, kLarge, kSlack);
  }
  EXPECT_EQ(internal::EncodeRequest(owning)->back().data(), owning.inputs[0].data[0].data());
}

TEST_F(CodecTest, ALargeReplyIsCopiedOnce) {
  pb::ModelInferResponse response;
  AddOutput(response, "X", "UINT8", {kLarge});
  response.add_raw_output_contents(std::string(kLarge, 7));
  const Message frames = InPieces(InStream(response).SerializeAsString(), [] { return 16384; });
  const size_t start = AllocatedBytes();
  const auto values = internal::DecodeStreamResponse(frames)->result.Values<uint8_t>("X").value();
  EXPECT_NEAR(AllocatedBytes() - start, kLarge, kSlack);
  EXPECT_EQ(values[kLarge - 1], 7);
}

TEST_F(CodecTest, BadRequestsAreNotSent) {
  InferRequest request = Number(1);
  for (const char* text : {"\x80", "\xc3", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    request.id = text;
    EXPECT_THAT(client->Infer(request),
                Fails(StatusCode::kInvalidArgument, "id is not valid UTF-8"));
  }
  request = Number(1);
  request.inputs[0].shared_memory = {"region", 4};
  EXPECT_THAT(client->Infer(request), Fails(StatusCode::kInvalidArgument, "both"));
  request.inputs = {Input::Borrow<float>("X", {1}, nullptr, 1)};
  EXPECT_THAT(client->Infer(request), Fails(StatusCode::kInvalidArgument, "null"));
  request.inputs[0].data.assign(128, Buffer::Own(std::string(kLarge, 0)));
  EXPECT_THAT(client->Infer(request), Fails(StatusCode::kResourceExhausted, "2 GiB"));
}

TEST_F(CodecTest, ReadsTypedContents) {
  pb::ModelInferResponse response;
  AddOutput(response, "A", "INT16", {1}).mutable_contents()->add_int_contents(-2);
  AddOutput(response, "B", "BYTES", {1}).mutable_contents()->add_bytes_contents("hi");
  AddOutput(response, "C", "UINT8", {1});
  AddOutput(response, "D", "FP64", {1}).mutable_contents()->add_fp64_contents(0.25);
  AddOutput(response, "E", "FP32", {0});
  response.add_raw_output_contents("\x09");
  const InferResult result = Decoded(response);
  EXPECT_THAT(result.Values<int16_t>("A").value(), ElementsAre(-2));
  EXPECT_THAT(result.Strings("B").value(), ElementsAre("hi"));
  EXPECT_THAT(result.Values<uint8_t>("C").value(), ElementsAre(9));
  EXPECT_THAT(result.Values<double>("D").value(), ElementsAre(0.25));
  EXPECT_TRUE(result.Values<float>("E")->empty());
  EXPECT_THAT(result.Values<float>("A"), Fails(StatusCode::kInvalidArgument, "INT16, not FP32"));
  EXPECT_THAT(result.Bytes("F"), Fails(StatusCode::kNotFound, "it has A, B, C, D, E"));
  EXPECT_THROW(result.Bytes("F").value(), StatusError);
}

TEST_F(CodecTest, TrustsNoLengthOrShape) {
  pb::ModelInferResponse response;
  AddOutput(response, "A", "UINT8", {1});
  AddOutput(response, "B", "UINT8", {1});
  response.add_raw_output_contents("\1");
  EXPECT_THAT(Decoded(response), Fails(StatusCode::kDataLoss, "no data for its output B"));
  for (const std::string& raw :
       {"\xff\xff\xff\xffhi"s, "\3\0\0\0hi"s, "\0\0"s, ""s, "\0\0\0\0!"s}) {
    EXPECT_THAT(WithRaw("BYTES", {1}, raw).Strings("X"), Fails(StatusCode::kDataLoss, "X"));
  }
  for (const Shape& shape : {Shape{2}, {-1, -1}, {INT64_MAX, 4}, {(int64_t{1} << 62) + 1}}) {
    EXPECT_THAT(WithRaw("FP32", shape, "abcd").Values<float>("X"),
                Fails(StatusCode::kDataLoss, "X"));
    EXPECT_THAT(WithRaw("BYTES", shape, "\0\0\0\0"s).Strings("X"),
                Fails(StatusCode::kDataLoss, "X"));
  }
  EXPECT_THAT(WithRaw("BOOL", {1}, "\2").Values<bool>("X"),
              Fails(StatusCode::kDataLoss, "0 nor 1"));
}

TEST_F(CodecTest, ADamagedReplyIsReadWithinItsBoundsOrRefused) {
  InferRequest request = Number(5);
  request.inputs.push_back(Input::Of("S", {2}, std::vector<std::string>{"one", "three"}));
  const std::string good = Echo(OnWire(request)).SerializeAsString();
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): repeatable
  int read = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = good;
    bytes[random() % bytes.size()] = static_cast<char>(random() % 128);
    if (round % 4 == 0) bytes.resize(random() % bytes.size());
    const InferResult result = internal::DecodeResponse({Buffer::Own(bytes)}, "");
    const auto strings = result.Strings("S");
    if (!strings.ok()) continue;
    ++read;
    size_t total = 0;
    for (const std::string& element : *strings) total += 4 + element.size();
    ASSERT_EQ(total, result.Find("S")->bytes.size());
  }
  EXPECT_GT(read, 100);
  EXPECT_LT(read, 1900);
}

}  // namespace
}  // namespace parley::client::test
