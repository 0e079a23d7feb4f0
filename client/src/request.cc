#include "parley/client/request.h"

#include <atomic>
#include <random>

#include "raw_layout.h"

namespace parley::client {

Input Input::Of(std::string name, Shape shape, const std::vector<bool>& values) {
  return Raw(std::move(name), "BOOL", std::move(shape),
             Buffer::Own(std::vector<uint8_t>(values.begin(), values.end())));
}

Input Input::Of(std::string name, Shape shape, const std::vector<std::string>& values) {
  return Raw(std::move(name), "BYTES", std::move(shape),
             Buffer::Own(internal::JoinStrings(values)));
}

Input Input::Raw(std::string name, std::string_view datatype, Shape shape, Buffer bytes) {
  Input input;
  input.name = std::move(name);
  input.datatype = datatype;
  input.shape = std::move(shape);
  input.data.push_back(std::move(bytes));
  return input;
}

Input Input::InSharedMemory(std::string name, std::string_view datatype, Shape shape,
                            SharedMemoryRange range) {
  Input input = Raw(std::move(name), datatype, std::move(shape), {});
  input.data.clear();
  input.shared_memory = std::move(range);
  return input;
}

uint64_t NewSequenceId() {
  static std::atomic<uint64_t> last = uint64_t{std::random_device()()} << 30;
  return ++last;
}

}  // namespace parley::client
