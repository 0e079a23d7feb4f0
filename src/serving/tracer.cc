#include "serving/tracer.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "json/json.h"

namespace parley::serving {
namespace {

constexpr size_t kMaxTensorBytes = 64 << 10;  // of a tensor's data; the rest is left out
constexpr size_t kMaxTraceBytes = 4 << 20;    // later tensors are left out
constexpr size_t kMaxTracedNameBytes = 256;

void Append(const Json& object, std::string& objects) {
  if (!objects.empty()) objects += ',';
  objects += JsonText(object);
}

// Elements with commas between them. Those of types with no C++ number are in hexadecimal.
std::string DataText(const Tensor& tensor) {
  std::string_view data = std::string_view(tensor.data).substr(0, kMaxTensorBytes);
  std::vector<std::string> texts;
  if (tensor.type == DataType::kBytes) {
    while (const auto element = TakeBytesElement(data)) texts.push_back(Quote(*element));
    return absl::StrJoin(texts, ",");
  }
  const size_t width = std::max<size_t>(ElementBytes(tensor.type), 1);
  for (; data.size() >= width; data.remove_prefix(width)) {
    const bool is_number = VisitNumberType(tensor.type, [&](auto number) {
      data.copy(reinterpret_cast<char*>(&number), sizeof(number));
      texts.push_back(absl::StrCat(+number));
    });
    if (!is_number) texts.push_back(absl::BytesToHexString(data.substr(0, width)));
  }
  return absl::StrJoin(texts, ",");
}

absl::Status CheckWritable(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  if (file.empty() || access(folder.c_str(), W_OK) == 0) return absl::OkStatus();
  return Invalid("--trace-config: cannot write into ", folder.string(), "; name another file");
}

}  // namespace

absl::StatusOr<TraceOptions> TraceOptions::Parse(std::span<const std::string> flags) {
  TraceOptions options;
  TraceSettingTexts texts;
  for (const std::string& flag : flags) {
    const auto [key, value] = std::pair<std::string, std::string>(
        absl::StrSplit(absl::StripPrefix(flag, "triton,"), absl::MaxSplits('=', 1)));
    bool known = true;
    if (key == "level") {
      texts["trace_level"].push_back(value);
    } else if (key == "rate" || key == "count") {
      texts["trace_" + key] = {value};
    } else if (key == "log-frequency") {
      texts["log_frequency"] = {value};
    } else if (key == "file") {
      options.file = value;
    } else if (key == "tensor-data") {
      known = absl::SimpleAtob(value, &options.tensor_data);
    } else if (key == "max-bytes") {
      known = absl::SimpleAtoi(value, &options.max_bytes);
    } else {
      known = flag == "mode=triton";
    }
    if (!known) {
      return Invalid("--trace-config got ", Quote(flag),
                     "; it takes level, rate, count, file, log-frequency, tensor-data and "
                     "max-bytes, as in rate=100");
    }
  }
  PARLEY_ASSIGN_OR_RETURN(options.settings, options.settings.Updated(texts));
  PARLEY_RETURN_IF_ERROR(CheckWritable(options.file));
  return options;
}

void Trace::AddTensors(std::string_view activity, std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (!level_.tensors || objects_.size() > kMaxTraceBytes) return;
    const Json facts = {{"name", Shorten(tensor.name, kMaxTracedNameBytes)},
                        {"data", tensor_data_ ? DataText(tensor) : ""},
                        {"shape", absl::StrJoin(tensor.shape, ",")},
                        {"dtype", DataTypeName(tensor.type)}};
    Append({{"id", id_}, {"activity", activity}, {"tensor", facts}}, objects_);
  }
}

void Trace::AddTimestamps(const Response& last, Clock::Time now) {
  Json stamps = Json::array();
  const auto add = [&](const char* name, Clock::Time time) {
    stamps.push_back({{"name", name}, {"ns", time.time_since_epoch().count()}});
  };
  add("REQUEST_START", arrived_);
  add("QUEUE_START", arrived_);
  if (const auto& timing = last.timing) {
    add("COMPUTE_START", timing->began);
    add("COMPUTE_INPUT_END", timing->began + timing->input);
    add("COMPUTE_OUTPUT_START", timing->began + timing->input + timing->infer);
    add("COMPUTE_END", timing->began + timing->input + timing->infer + timing->output);
  }
  add("REQUEST_END", now);
  Append({{"id", id_}, {"timestamps", stamps}}, objects_);
}

void Trace::Finish(const Response& last, Clock::Time now) {
  if (level_.timestamps) AddTimestamps(last, now);
  files_->Append(objects_, log_frequency_);
}

Tracer::Tracer(TraceOptions options)
    : options_(std::move(options)),
      files_(options_.file, options_.max_bytes),
      any_on_(options_.settings.level->on()),
      server_{.settings = options_.settings} {}

absl::StatusOr<TraceSettingTexts> Tracer::Update(const std::string& model,
                                                 const TraceSettingTexts& changes) {
  const std::lock_guard lock(mutex_);
  Scope& scope = model.empty() ? server_ : models_[model];
  PARLEY_ASSIGN_OR_RETURN(scope.settings, scope.settings.Updated(changes));
  server_.settings = server_.settings.Over(options_.settings);
  any_on_ = server_.settings.level->on() || std::ranges::any_of(models_, [](const auto& row) {
              return row.second.settings.level.value_or(TraceLevel()).on();
            });
  TraceSettingTexts texts = scope.settings.Over(server_.settings).ToTexts();
  texts["trace_file"] = {options_.file};
  texts["trace_mode"] = {"triton"};
  return texts;
}

std::unique_ptr<Trace> Tracer::Sample(const ModelSpec& model, std::string_view request_id,
                                      Clock::Time now) {
  if (!any_on_) return nullptr;
  std::unique_lock lock(mutex_);
  Scope& own = models_[model.name];
  const TraceSettings settings = own.settings.Over(server_.settings);
  if (!settings.level->on() || settings.rate == 0 || settings.count == 0) return nullptr;
  if (++(own.settings.rate ? own : server_).requests % *settings.rate != 0) return nullptr;
  if (settings.count > 0) --*(own.settings.count ? own : server_).settings.count;
  auto trace = std::make_unique<Trace>();
  trace->id_ = ++traces_;
  lock.unlock();

  trace->files_ = &files_;
  trace->level_ = *settings.level;
  trace->tensor_data_ = options_.tensor_data;
  trace->log_frequency_ = *settings.log_frequency;
  trace->arrived_ = now;
  Append({{"id", trace->id_},
          {"model_name", model.name},
          {"model_version", model.version},
          {"request_id", Shorten(request_id, kMaxTracedNameBytes)}},
         trace->objects_);
  return trace;
}

}  // namespace parley::serving
