// HTTP's content codings.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::frontend::kserve {

enum class Coding { kNone, kGzip, kDeflate };

// The coding that a Content-Encoding header names, or UNIMPLEMENTED.
absl::StatusOr<Coding> CodingNamed(std::string_view name);
std::string_view CodingName(Coding coding);

// The coding that an Accept-Encoding header weighs highest.
Coding PreferredCoding(std::string_view accepted);

// Takes either coding. RESOURCE_EXHAUSTED past `max_bytes`.
absl::StatusOr<std::string> Inflate(std::string_view bytes, size_t max_bytes);
absl::StatusOr<std::string> Deflate(std::string_view bytes, Coding coding);

}  // namespace parley::frontend::kserve
