#include "parley/client/result.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "result_data.h"

namespace parley::client {
namespace {

Status Malformed(const Output& output, const std::string& what) {
  std::string message = "the server's output " + output.name + " " + what;
  if (output.bytes.empty()) message += "; an output in shared memory is read there";
  return {StatusCode::kDataLoss, std::move(message)};
}

StatusOr<uint64_t> ElementCount(const Output& output) {
  uint64_t count = 1;
  for (const int64_t length : output.shape) {
    if (length < 0 || __builtin_mul_overflow(count, static_cast<uint64_t>(length), &count)) {
      return Status(StatusCode::kDataLoss,
                    "the server's output " + output.name + " has an impossible shape");
    }
  }
  return count;
}

// An empty `datatype` matches any type.
StatusOr<const Output*> Get(const InferResult& result, std::string_view name,
                            std::string_view datatype) {
  if (!result.ok()) return result.status();
  const Output* output = result.Find(name);
  if (output == nullptr) {
    std::string names;
    for (const Output& other : result.outputs()) names += (names.empty() ? "" : ", ") + other.name;
    return Status(StatusCode::kNotFound, "the response has no output " + std::string(name) +
                                             "; it has " + (names.empty() ? "none" : names));
  }
  if (datatype.empty() || output->datatype == datatype) return output;
  return Status(
      StatusCode::kInvalidArgument,
      "the output " + output->name + " is " + output->datatype + ", not " + std::string(datatype));
}

}  // namespace

InferResult::InferResult(std::shared_ptr<const internal::ResultData> data)
    : data_(std::move(data)) {}

const Status& InferResult::status() const { return data_->status; }
bool InferResult::final() const { return data_->final; }
const std::vector<Output>& InferResult::outputs() const { return data_->outputs; }

const Output* InferResult::Find(std::string_view name) const {
  for (const Output& output : outputs()) {
    if (output.name == name) return &output;
  }
  return nullptr;
}

StatusOr<Buffer> InferResult::Bytes(std::string_view name) const {
  const StatusOr<const Output*> output = Get(*this, name, "");
  if (!output.ok()) return output.status();
  return Buffer::Share(data_, (*output)->bytes.data(), (*output)->bytes.size());
}

StatusOr<Buffer> InferResult::Checked(std::string_view name, std::string_view datatype,
                                      size_t width) const {
  const StatusOr<const Output*> found = Get(*this, name, datatype);
  if (!found.ok()) return found.status();
  const Output& output = **found;
  const std::string_view bytes = output.bytes;
  const StatusOr<uint64_t> count = ElementCount(output);
  if (!count.ok()) return count.status();
  if (bytes.size() % width != 0 || bytes.size() / width != *count) {
    return Malformed(output, "has " + std::to_string(bytes.size()) + " bytes for " +
                                 std::to_string(*count) + " elements of " + output.datatype);
  }
  if (datatype == "BOOL" &&
      std::any_of(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte > 1; })) {
    return Malformed(output, "has a BOOL that is neither 0 nor 1");
  }
  return Buffer::Share(data_, bytes.data(), bytes.size());
}

StatusOr<std::vector<std::string_view>> InferResult::StringViews(std::string_view name) const {
  const StatusOr<const Output*> found = Get(*this, name, "BYTES");
  if (!found.ok()) return found.status();
  const Output& output = **found;
  const StatusOr<uint64_t> count = ElementCount(output);
  if (!count.ok()) return count.status();
  std::vector<std::string_view> elements;
  std::string_view rest = output.bytes;
  while (!rest.empty() && elements.size() < *count) {
    uint32_t length = 0;
    if (rest.size() >= sizeof(length)) std::memcpy(&length, rest.data(), sizeof(length));
    if (rest.size() < sizeof(length) || rest.size() - sizeof(length) < length) {
      return Malformed(output, "is cut short in element " + std::to_string(elements.size()));
    }
    elements.push_back(rest.substr(sizeof(length), length));
    rest.remove_prefix(sizeof(length) + length);
  }
  if (rest.empty() && elements.size() == *count) return elements;
  return Malformed(output,
                   "does not have the " + std::to_string(*count) + " elements of its shape");
}

StatusOr<std::vector<std::string>> InferResult::Strings(std::string_view name) const {
  const StatusOr<std::vector<std::string_view>> views = StringViews(name);
  if (!views.ok()) return views.status();
  return std::vector<std::string>(views->begin(), views->end());
}

}  // namespace parley::client
