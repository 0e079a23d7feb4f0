#include "llm/media/media_service.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "devices/devices.h"
#include "nn/cpu/cpu_device.h"

namespace parley::llm {
namespace {

using transformer::kPause;
using transformer::ModelConfig;
using transformer::Steps;
using transformer::WeightReader;

constexpr size_t kBytesPerStep = 1 << 20;
constexpr size_t kMaxRank = 4;
// Far more than any processor gives, and far from where an encoder's sums could overflow.
constexpr float kMaxValue = 1000;

Steps CheckTensor(const MediaTensor& tensor, absl::Status& status) {
  double count = 1;
  for (const int64_t size : tensor.shape) count *= std::max<int64_t>(size, 0);
  if (tensor.shape.size() > kMaxRank || count != static_cast<double>(tensor.values.size())) {
    status = Invalid("its shape does not fit its ", tensor.values.size(), " values");
  }
  for (std::span<const float> rest = tensor.values; status.ok() && !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kBytesPerStep / sizeof(float)));
    if (!std::ranges::all_of(some, [](float x) { return std::abs(x) <= kMaxValue; })) {
      status = Invalid("it has a value that is not within ±", kMaxValue,
                       "; send the processor's output");
    }
    rest = rest.subspan(some.size());
    co_yield kPause;
  }
}

// SHA-256. It covers the owner, so that cache timing cannot reveal what another owner has sent.
Steps Digest(const std::string& owner, const Part& part, std::string& digest) {
  std::string head = absl::StrCat(owner.size(), " ", owner);
  std::span<const std::byte> rest = std::as_bytes(std::span(part.bytes));
  if (const MediaTensor* tensor = part.tensor.get()) {
    absl::StrAppend(&head, tensor->tile_rows, " ", tensor->tile_columns, " ", tensor->valid_frames,
                    " ", absl::StrJoin(tensor->shape, " "));
    rest = std::as_bytes(std::span(tensor->values));
  }
  head += ';';
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit(hash.get(), EVP_sha256()) != 1) throw std::bad_alloc();
  EVP_DigestUpdate(hash.get(), head.data(), head.size());
  while (!rest.empty()) {
    const size_t count = std::min(rest.size(), kBytesPerStep);
    EVP_DigestUpdate(hash.get(), rest.data(), count);
    rest = rest.subspan(count);
    co_yield kPause;
  }
  digest.resize(EVP_MD_CTX_get_size(hash.get()));
  EVP_DigestFinal(hash.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
}

// A task whose `steps` fill in a value, or an error to which the item's name is prefixed.
template <typename T, typename MakeSteps>
// NOLINTNEXTLINE(performance-unnecessary-value-param): `cancelled` is moved.
transformer::StepsTask TaskOf(std::string name, T value, MediaService::Flag cancelled,
                              MakeSteps steps, MediaService::Done<T> done) {
  const auto state = std::make_shared<std::pair<T, absl::Status>>(std::move(value), absl::Status());
  return {.work_class = WorkClass::kInteractive,
          .start = [state, steps = std::move(steps)](
                       nn::Queue& queue) { return steps(queue, state->first, state->second); },
          .cancelled = std::move(cancelled),
          .done =
              [state, name = std::move(name), done = std::move(done)](absl::Status status) mutable {
                const absl::Status& own = state->second;
                if (!own.ok()) status.Update({own.code(), absl::StrCat(name, ": ", own.message())});
                if (!status.ok()) return std::move(done)(std::move(status));
                std::move(done)(std::move(state->first));
              }};
}

Steps CheckWhole(const MediaEncoder& encoder, MediaItem& item, absl::Status& status) {
  const Part& part = *item.part;
  if (part.tensor) {
    for (Steps steps = CheckTensor(*part.tensor, status); steps.Advance();) co_yield kPause;
    if (!status.ok()) co_return;
  }
  for (Steps steps = encoder.Measure(part, item.layout, status); steps.Advance();) {
    co_yield kPause;
  }
}

}  // namespace

MediaService::MediaService(std::unique_ptr<const MediaEncoder> encoder, const nn::Device& device,
                           size_t cache_bytes, Executor& executor)
    : encoder_(std::move(encoder)),
      cache_(cache_bytes),
      executor_(executor),
      checks_(std::make_shared<StepsQueue>(executor, nn::CpuDevice(), kMaxAtOnce)),
      encodings_(std::make_shared<StepsQueue>(executor, device, kMaxAtOnce)) {}

void MediaService::Measure(std::string owner, MediaItem item, Flag cancelled,
                           Done<MediaItem> done) {
  auto digest = [owner = std::move(owner)](nn::Queue&, MediaItem& held, absl::Status&) {
    return Digest(owner, *held.part, held.digest);
  };
  auto then = [self = shared_from_this(), cancelled,
               done = std::move(done)](absl::StatusOr<MediaItem> digested) mutable {
    if (!digested.ok()) return std::move(done)(std::move(digested));
    self->Check(*std::move(digested), std::move(cancelled), std::move(done));
  };
  std::string name = item.name;
  transformer::RunSteps(executor_, nn::CpuDevice(),
                        TaskOf<MediaItem>(std::move(name), std::move(item), std::move(cancelled),
                                          std::move(digest), std::move(then)));
}

void MediaService::Check(MediaItem item, Flag cancelled, Done<MediaItem> done) {
  if (const auto encoded = Find(item)) {
    item.layout = encoded->layout;
    return std::move(done)(std::move(item));
  }
  auto check = [self = shared_from_this()](nn::Queue&, MediaItem& held, absl::Status& status) {
    return CheckWhole(*self->encoder_, held, status);
  };
  checks_->Add(item.digest, TaskOf<MediaItem>(item.name, item, std::move(cancelled),
                                              std::move(check), std::move(done)));
}

void MediaService::Encode(MediaItem item, Flag cancelled, Done<Result> done) {
  auto encode = [self = shared_from_this(), item](nn::Queue& queue, Result& result,
                                                  absl::Status& status) {
    return self->EncodeOrFind(queue, item, result, status);
  };
  encodings_->Add(std::move(item.digest),
                  TaskOf<Result>(std::move(item.name), {}, std::move(cancelled), std::move(encode),
                                 std::move(done)));
}

Steps MediaService::EncodeOrFind(nn::Queue& queue, const MediaItem& item, Result& result,
                                 absl::Status& status) {
  result = {.encoded = Find(item), .cached = true};
  if (result.encoded) co_return;
  const auto encoded = std::make_shared<EncodedMedia>(item.layout);
  for (Steps steps = encoder_->Encode(queue, *item.part, *encoded, status); steps.Advance();) {
    co_yield kPause;
  }
  if (!status.ok()) co_return;
  cache_.Add(item.digest, encoded);
  result = {.encoded = encoded};
}

absl::StatusOr<std::shared_ptr<MediaService>> LoadMediaService(const std::filesystem::path& folder,
                                                               const text::Tokenizer& tokenizer,
                                                               int width,
                                                               const EngineOptions& options,
                                                               Executor& executor) try {
  PARLEY_ASSIGN_OR_RETURN(const ModelConfig config, ModelConfig::Read(folder / "config.json"));
  const std::string type = config.Text("model_type", "");
  const auto make = type == "idefics3" || type == "smolvlm" ? NewSmolVlm
                    : type == "qwen2_audio"                 ? NewQwen2Audio
                                                            : nullptr;
  if (make == nullptr) return nullptr;
  PARLEY_ASSIGN_OR_RETURN(const Placement placement, Place(options.device, options.precision));
  PARLEY_ASSIGN_OR_RETURN(
      WeightReader reader,
      WeightReader::Open(folder, {placement.precision, options.cache_dir}, placement.device));
  PARLEY_ASSIGN_OR_RETURN(auto encoder, make({folder, config, reader, tokenizer, width, options}));
  PARLEY_ASSIGN_OR_RETURN(encoder->storage, reader.Finish("media-encoder", executor));
  return std::make_shared<MediaService>(std::move(encoder), placement.device,
                                        options.media_cache_bytes, executor);
} catch (const std::exception& error) {
  return StatusFromException(error, absl::StrCat("out of memory while loading ", folder.string(),
                                                 "; use a lower precision"));
}

}  // namespace parley::llm
