#include "common.h"

#include <limits>

namespace triton::client {

const Error Error::Success;

std::ostream& operator<<(std::ostream& out, const Error& error) { return out << error.Message(); }

Error NamedTensor::SetSharedMemory(const std::string& region, size_t byte_size, size_t offset) {
  shared_ = true;
  region_ = region;
  byte_size_ = byte_size;
  offset_ = offset;
  return Error();
}

Error NamedTensor::SharedMemoryInfo(std::string* region, size_t* byte_size, size_t* offset) const {
  if (!shared_) return Error(name_ + " is not in shared memory; call SetSharedMemory first");
  *region = region_;
  *byte_size = byte_size_;
  *offset = offset_;
  return Error();
}

Error NamedTensor::SetBinaryData(bool binary) {
  binary_ = binary;
  return Error();
}

InferInput::InferInput(std::string name, std::vector<int64_t> dims, std::string datatype)
    : NamedTensor(std::move(name)), shape_(std::move(dims)), datatype_(std::move(datatype)) {}

Error InferInput::Create(InferInput** input, const std::string& name,
                         const std::vector<int64_t>& dims, const std::string& datatype) {
  *input = new InferInput(name, dims, datatype);
  return Error();
}

Error InferInput::SetShape(const std::vector<int64_t>& dims) {
  shape_ = dims;
  return Error();
}

Error InferInput::Reset() {
  pieces_.clear();
  LeaveSharedMemory();
  return Error();
}

Error InferInput::AppendRaw(const std::vector<uint8_t>& bytes) {
  return AppendRaw(bytes.data(), bytes.size());
}

Error InferInput::AppendRaw(const uint8_t* bytes, size_t byte_size) {
  if (bytes == nullptr && byte_size > 0) return Error("the data for " + Name() + " is null");
  pieces_.push_back({bytes, byte_size, nullptr});
  LeaveSharedMemory();
  return Error();
}

Error InferInput::AppendFromString(const std::vector<std::string>& elements) {
  size_t size = 0;
  for (const std::string& element : elements) {
    if (element.size() > std::numeric_limits<uint32_t>::max()) {
      return Error("an element of " + Name() + " has 4 GiB or more, which BYTES cannot hold");
    }
    size += sizeof(uint32_t) + element.size();
  }
  const auto packed = std::make_shared<std::string>();
  packed->reserve(size);
  for (const std::string& element : elements) {
    for (int shift = 0; shift < 32; shift += 8)
      *packed += static_cast<char>(element.size() >> shift);
    *packed += element;
  }
  pieces_.push_back({reinterpret_cast<const uint8_t*>(packed->data()), size, packed});
  LeaveSharedMemory();
  return Error();
}

Error InferInput::RawData(const uint8_t** bytes, size_t* byte_size) {
  *bytes = pieces_.empty() ? nullptr : pieces_.front().bytes;
  *byte_size = pieces_.empty() ? 0 : pieces_.front().size;
  return Error();
}

Error InferInput::ByteSize(size_t* byte_size) const {
  size_t appended = 0;
  for (const Piece& piece : pieces_) appended += piece.size;
  *byte_size = IsSharedMemory() ? shared_byte_size() : appended;
  return Error();
}

Error InferRequestedOutput::Create(InferRequestedOutput** output, const std::string& name,
                                   size_t class_count, const std::string& /*datatype*/) {
  *output = new InferRequestedOutput(name, class_count);
  return Error();
}

Error InferRequestedOutput::UnsetSharedMemory() {
  LeaveSharedMemory();
  return Error();
}

}  // namespace triton::client
