#include "channel.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

namespace parley::client::internal {
namespace {

constexpr const char* kShareCountVariable = "TRITON_CLIENT_GRPC_CHANNEL_MAX_SHARE_COUNT";
constexpr int kDefaultShareCount = 6;
constexpr size_t kMaxPemBytes = size_t{16} << 20;

Status Invalid(std::string message) { return {StatusCode::kInvalidArgument, std::move(message)}; }

StatusOr<int> ShareCount(const ClientOptions& options) {
  const char* variable = std::getenv(kShareCountVariable);
  if (!options.channel_share_count && variable == nullptr) return kDefaultShareCount;
  const std::string text =
      options.channel_share_count ? std::to_string(*options.channel_share_count) : variable;
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && end == text.data() + text.size() && count > 0) return count;
  return Invalid(
      std::string(options.channel_share_count ? "channel_share_count" : kShareCountVariable) +
      " is \"" + text + "\", but must be a whole number of at least 1");
}

// Leaves the text in `pem`, wherever it was given.
Status LoadPem(const std::string& what, const std::string& path, std::string& pem) {
  if (path.empty() && pem.empty()) return {};
  if (!path.empty()) {
    if (!pem.empty()) return Invalid("set either " + what + " or " + what + "_file, not both");
    std::FILE* file = std::fopen(path.c_str(), "rbe");
    int error = file == nullptr ? errno : 0;
    if (file != nullptr) {
      char block[4096];
      while (pem.size() <= kMaxPemBytes && std::feof(file) == 0 && std::ferror(file) == 0) {
        pem.append(block, std::fread(block, 1, sizeof(block), file));
      }
      if (std::ferror(file) != 0) error = errno;
      if (pem.size() > kMaxPemBytes) error = EFBIG;
      std::fclose(file);
    }
    if (error != 0) {
      return {error == ENOENT ? StatusCode::kNotFound : StatusCode::kInvalidArgument,
              "cannot read the " + what + " file " + path + ": " +
                  std::generic_category().message(error)};
    }
  }
  if (pem.find("-----BEGIN ") != std::string::npos) return {};
  return Invalid("the " + what + (path.empty() ? " text" : " file " + path) +
                 " is not PEM: it has no -----BEGIN line");
}

StatusOr<TlsOptions> LoadTls(TlsOptions tls) {
  for (const Status& status :
       {LoadPem("root_certificates", tls.root_certificates_file, tls.root_certificates),
        LoadPem("private_key", tls.private_key_file, tls.private_key),
        LoadPem("certificate_chain", tls.certificate_chain_file, tls.certificate_chain)}) {
    if (!status.ok()) return status;
  }
  if (tls.private_key.empty() != tls.certificate_chain.empty()) {
    return Invalid("mutual TLS needs both private_key and certificate_chain");
  }
  return tls;
}

// Credentials count by their contents, so a renewed certificate gets a new channel.
std::string KeyOf(const ChannelSpec& spec) {
  std::string key;
  AddToKey(key, spec.address);
  AddToKey(key, DescribeArguments(spec));
  if (spec.tls) {
    AddToKey(key, spec.tls->root_certificates);
    AddToKey(key, spec.tls->private_key);
    AddToKey(key, spec.tls->certificate_chain);
  }
  return key;
}

class ChannelPool {
 public:
  static ChannelPool& Get() {
    static auto* const pool = new ChannelPool;
    return *pool;
  }

  std::shared_ptr<Transport> Share(const ChannelSpec& spec, int share_count) {
    const std::string key = KeyOf(spec);
    std::unique_lock lock(mutex_);
    const auto [first, last] = channels_.equal_range(key);
    auto found = std::find_if(first, last, [&](const auto& entry) {
      return entry.second.clients < std::min(share_count, entry.second.share_count);
    });
    if (found == last) found = channels_.emplace(key, Channel{NewGrpcTransport(spec), share_count});
    ++found->second.clients;
    lock.unlock();
    return {found->second.transport.get(), [this, found](Transport*) { Release(found); }};
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return channels_.size();
  }

 private:
  struct Channel {
    std::shared_ptr<Transport> transport;
    int share_count = 0;
    int clients = 0;
  };
  using Channels = std::multimap<std::string, Channel>;

  void Release(Channels::iterator channel) {
    Channels::node_type unused;  // closes after the lock is released
    const std::scoped_lock lock(mutex_);
    if (--channel->second.clients == 0) unused = channels_.extract(channel);
  }

  std::mutex mutex_;
  Channels channels_;  // guarded by mutex_
};

}  // namespace

StatusOr<std::shared_ptr<Transport>> OpenChannel(std::string_view address,
                                                 const ClientOptions& options) {
  ChannelSpec spec = {std::string(address), std::nullopt, options};
  const auto is_control = [](unsigned char c) { return c <= ' '; };
  if (address.empty() || std::any_of(address.begin(), address.end(), is_control) ||
      address.substr(0, 7) == "http://" || address.substr(0, 8) == "https://") {
    return Invalid("the address is \"" + spec.address +
                   "\", but must be HOST:PORT, as in localhost:8001");
  }
  if (options.tls) {
    StatusOr<TlsOptions> tls = LoadTls(*options.tls);
    if (!tls.ok()) return tls.status();
    spec.tls = *std::move(tls);
  }
  if (!options.use_channel_pool) return NewGrpcTransport(spec);
  const StatusOr<int> share_count = ShareCount(options);
  if (!share_count.ok()) return share_count.status();
  return ChannelPool::Get().Share(spec, *share_count);
}

size_t PooledChannelCount() { return ChannelPool::Get().size(); }

}  // namespace parley::client::internal
