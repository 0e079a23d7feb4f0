#pragma once

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace parley::frontend {

// HOST:PORT, with brackets around an IPv6 address.
inline std::string HostAndPort(const std::string& host, int port) {
  const bool bare_ipv6 = absl::StrContains(host, ':') && !host.starts_with('[');
  return absl::StrCat(bare_ipv6 ? "[" : "", host, bare_ipv6 ? "]:" : ":", port);
}

inline std::string CannotListen(const std::string& host, int port, std::string_view port_flag) {
  return absl::StrCat("cannot listen on ", HostAndPort(host, port),
                      ": the port is in use, or the address is not this machine's; choose another "
                      "with ",
                      port_flag, " or --host");
}

}  // namespace parley::frontend
