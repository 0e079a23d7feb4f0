// Preprocessing, embeddings and logits against `transformers`. See ../make_media_references.py.
#include <zlib.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "llm/media/rig.h"
#include "llm/media/tiled_image.h"
#include "nn/cpu/cpu_device.h"
#include "transformer/log_mel.h"

namespace parley::test {
namespace {

using Json = nlohmann::json;
using testing::FloatNear;
using testing::Pointwise;

// The references are of the publisher's tiling.
const EngineOptions kExact{.precision = Precision::kFp32, .cache_bytes = 1 << 26, .image_tiles = 3};

std::filesystem::path Checkpoint(const char* variable) {
  const char* folder = std::getenv(variable);
  if (folder == nullptr) throw std::runtime_error(variable + std::string(" is not set; use ./dev"));
  return folder;
}

Json Reference(const std::string& name) {
  return Json::parse(Bytes(kMediaReferences / (name + ".json")));
}

std::vector<float> Floats(const std::string& file) {
  const std::string bytes = Bytes(kMediaReferences / file);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

// Of the first values, relative to the size of the expected ones.
double Error(const std::vector<float>& values, const std::vector<float>& expected) {
  double error = 0;
  double signal = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(values.at(i) - expected[i], 2);
    signal += std::pow(expected[i], 2);
  }
  return std::sqrt(error / signal);
}

std::vector<Message> MessagesOf(const Json& reference) {
  std::vector<Message> messages;
  for (const Json& message : reference.at("messages")) {
    messages.push_back({message.at("role")});
    for (const Json& part : message.at("parts")) {
      messages.back().content.parts.push_back(
          part.is_string()         ? Part::Text(part)
          : part.contains("image") ? Part::Image(Bytes(part.at("image").get<std::string>()))
                                   : Clip(part.at("audio").at(0), part.at("audio").at(1)));
    }
  }
  return messages;
}

double EmbeddingError(MediaModel& model, const Json& reference) {
  std::vector<float> values;
  for (const Message& message : MessagesOf(reference)) {
    for (const Part& part : message.content.parts) {
      if (!llm::IsMedia(part)) continue;
      const std::vector<float> more = model.Embed(part);
      values.insert(values.end(), more.begin(), more.end());
    }
  }
  return Error(values, Floats(reference.at("embeddings")));
}

void ExpectSameChat(MediaModel& model, const Json& reference) {
  EXPECT_LT(EmbeddingError(model, reference), 1e-4);
  std::vector<Message> messages = MessagesOf(reference);
  const Content last = messages.back().content;
  messages.pop_back();
  const auto session = model.Open({.owner = "embeddings", .messages = messages});
  Must(model.Prefill(*session, last));
  EXPECT_EQ(model.State(*session).tokens, reference.at("tokens").get<Tokens>());
  std::vector<Content> targets;
  for (const TokenId token : reference.at("next_tokens"))
    targets.emplace_back(Part::Tokens({token}));
  const std::vector<float> expected = Floats(reference.at("log_probabilities"));
  const Scores scores = Must(model.Score(*session, {}, targets));
  ASSERT_EQ(scores.targets.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_NEAR(scores.targets[i].log_probability, expected[i], 1e-3) << i;
  }
}

MediaTensor TilesOf(const llm::Tiling& tiling, const std::string& file, int rows, int columns) {
  llm::TiledImage image(tiling);
  absl::Status status;
  for (transformer::Steps steps = image.Read(file, 1 << 20, status); steps.Advance();) {
  }
  EXPECT_TRUE(status.ok()) << status;
  const size_t size = size_t{3} * tiling.tile_size * tiling.tile_size;
  MediaTensor tensor{
      {rows * columns + 1, 3, tiling.tile_size, tiling.tile_size}, {}, rows, columns};
  tensor.values.resize(tensor.shape[0] * size);
  for (int i = 0; i < tensor.shape[0]; ++i) {
    image.CopyTile(i, std::span(tensor.values).subspan(i * size, size));
  }
  return tensor;
}

// Byte for byte. The embeddings show whether the bytes are then normalized rightly.
void ExpectSameTiles(llm::Tiling tiling, const Json& reference) {
  for (auto& levels : tiling.levels) std::iota(levels.begin(), levels.end(), 0.0F);
  ASSERT_FALSE(reference.at("tilings").empty());
  for (const Json& each : reference.at("tilings")) {
    const MediaTensor tiles = TilesOf(tiling, Bytes(each.at("image").get<std::string>()),
                                      each.at("rows"), each.at("columns"));
    const std::vector<uint8_t> bytes(tiles.values.begin(), tiles.values.end());
    EXPECT_EQ(crc32(0, bytes.data(), bytes.size()), each.at("crc32").get<uint32_t>()) << each;
  }
}

TEST(VisionReference, TilesMatch) {
  const Json reference = Reference("tiny-vision");
  const llm::Tiling tiling = Must(llm::Tiling::Read(kMediaReferences / "tiny-vision", 64, 3));
  for (const Json& grid : reference.at("grids")) {
    const llm::Tiling::Plan plan = tiling.PlanFor({grid.at(0), grid.at(1)});
    EXPECT_EQ(Json({grid.at(0), grid.at(1), plan.rows, plan.columns}), grid);
  }
  ExpectSameTiles(tiling, reference);
  ExpectSameTiles(Must(llm::Tiling::Read(Checkpoint("PARLEY_TEST_VLM"), 512, 4)),
                  Reference("smolvlm"));
}

TEST(Tiling, AnImageGetsTheTilesThatItsPixelsFill) {
  const llm::Tiling tiling = Must(llm::Tiling::Read(Checkpoint("PARLEY_TEST_VLM"), 512, 0));
  for (const auto [width, height, columns, rows] :
       std::to_array<std::array<int, 4>>({{1, 1, 0, 0},
                                          {451, 300, 0, 0},
                                          {640, 480, 0, 0},
                                          {800, 600, 2, 1},
                                          {1920, 1080, 3, 2},
                                          {2480, 3508, 2, 3},
                                          {4000, 4000, 2, 2},
                                          {1, 30000, 1, 4}})) {
    const llm::Tiling::Plan plan = tiling.PlanFor({width, height});
    EXPECT_EQ(std::pair(plan.columns, plan.rows), std::pair(columns, rows)) << width;
  }
}

TEST(VisionReference, ATinyModelMatchesFromFilesAndFromTensors) {
  const std::filesystem::path folder = kMediaReferences / "tiny-vision";
  MediaModel model(folder, kExact);
  ExpectSameChat(model, Reference("tiny-vision"));
  const std::string file = Bytes("tests/media/images/large.jpg");
  const MediaTensor tensor = TilesOf(Must(llm::Tiling::Read(folder, 64, 3)), file, 2, 3);
  EXPECT_EQ(model.Embed(Part::ImageTensor(tensor)), model.Embed(Part::Image(file)));
}

TEST(MediaOnGpu, TheTinyModelsMatch) {
  EngineOptions options = kExact;
  options.device = {DeviceId::Kind::kEmulated};
  options.cache_bytes = 16 << 20;
  for (const std::string name : {"tiny-vision", "tiny-audio"}) {
    MediaModel model(kMediaReferences / name, options);
    ExpectSameChat(model, Reference(name));
  }
}

TEST(VisionReference, SmolVlmMatchesInFp32AndIsNearInInt8) {
  EngineOptions options = kExact;
  options.image_tiles = 1;
  {
    MediaModel exact(Checkpoint("PARLEY_TEST_VLM"), options);
    ExpectSameChat(exact, Reference("smolvlm"));
  }
  options.precision = Precision::kInt8;
  MediaModel quantized(Checkpoint("PARLEY_TEST_VLM"), options);
  EXPECT_LT(EmbeddingError(quantized, Reference("smolvlm")), 0.06);
}

TEST(AudioReference, ATinyModelMatchesFromFilesAndFromTensors) {
  const Json reference = Reference("tiny-audio");
  MediaModel model(kMediaReferences / "tiny-audio", kExact);
  ExpectSameChat(model, reference);
  MediaTensor tensor{.values = Floats(reference.at("features")),
                     .valid_frames = reference.at("valid_frames")};
  tensor.shape = {128, std::ssize(tensor.values) / 128};
  const std::vector<float> of_file = model.Embed(MessagesOf(reference)[0].content.parts[0]);
  EXPECT_THAT(model.Embed(Part::AudioTensor(tensor)), Pointwise(FloatNear(1e-3), of_file));
}

TEST(AudioReference, FeaturesMatch) {
  constexpr int kBins = 128;
  const Json reference = Reference("tiny-audio");
  std::vector<float> samples =
      Must(Must(media::AudioReader::OpenBytes(MessagesOf(reference)[0].content.parts[0].bytes, ""))
               .ReadMixed(16000));
  for (float& sample : samples) sample /= media::kFullScale;
  const transformer::LogMel log_mel(kBins, nn::CpuDevice());
  const auto queue = nn::CpuDevice().NewQueue();
  std::vector<float> features(size_t{300} * kBins);
  for (transformer::Steps steps = log_mel.Run(*queue, samples, features); steps.Advance();) {
  }
  const std::vector<float> expected = Floats(reference.at("features"));
  const size_t frames = expected.size() / kBins;
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_NEAR(features[i % frames * kBins + i / frames], expected[i], 1e-3) << i;
  }
}

TEST(AudioReference, AClipHasAsManyTokensAsItsValidFramesGive) {
  MediaModel model(kMediaReferences / "tiny-audio");
  const Json reference = Reference("tiny-audio");
  for (const Json& each : reference.at("token_counts")) {
    const auto session = model.Open({.chat_template = false});
    const int markers = 2;
    EXPECT_EQ(Must(model.Prefill(*session, Clip(0, each.at(0)))).step - markers,
              each.at(1).get<int>());
  }
}

// The random rest, and a copy of Whisper's weights whose encoder has Qwen2-Audio's names.
void JoinWithWhisper(const TempDir& folder) {
  std::filesystem::copy(kMediaReferences / "whisper-audio", folder.path());
  const auto header_of = [](const std::string& file, uint64_t& size) {
    std::memcpy(&size, file.data(), sizeof(size));
    Json header = Json::parse(file.substr(sizeof(size), size));
    header.erase("__metadata__");
    return header;
  };
  Json shards;
  uint64_t size = 0;
  const Json rest = header_of(Bytes(folder.path() / "rest.safetensors"), size);
  for (const auto& tensor : rest.items()) shards[tensor.key()] = "rest.safetensors";
  std::string whisper = Bytes(Checkpoint("PARLEY_TEST_WHISPER") / "model.safetensors");
  const Json original = header_of(whisper, size);
  Json renamed;
  for (const auto& tensor : original.items()) {
    constexpr std::string_view kEncoder = "model.encoder.";
    std::string name = tensor.key();
    if (name.starts_with(kEncoder)) name.replace(0, kEncoder.size(), "audio_tower.");
    renamed[name] = tensor.value();
    shards[name] = "whisper.safetensors";
  }
  std::string header = renamed.dump();
  header.resize(size, ' ');  // the new names are shorter
  folder.Write("whisper.safetensors", whisper.replace(sizeof(size), size, header));
  folder.Write("model.safetensors.index.json", Json{{"weight_map", shards}}.dump());
}

TEST(AudioReference, WithWhispersEncoderItMatchesInFp32AndIsNearInInt8) {
  const TempDir folder;
  JoinWithWhisper(folder);
  MediaModel exact(folder.path(), kExact);
  ExpectSameChat(exact, Reference("whisper-audio"));
  MediaModel quantized(folder.path());
  EXPECT_LT(EmbeddingError(quantized, Reference("whisper-audio")), 0.06);
}

}  // namespace
}  // namespace parley::test
