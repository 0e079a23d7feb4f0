// Conversions between C++ and Python's built-in types. None of them runs Python code, because an
// interpreter that is ending may stop a thread there, in the middle of these frames.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::python {

namespace nb = nanobind;

// As Python's own kind of exception for the status's code.
nb::object ExceptionOf(const absl::Status& status);
[[noreturn]] void Raise(const absl::Status& status);

inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Bytes that are not UTF-8, as in a file's name, become U+FFFD.
nb::object Text(std::string_view text);
inline std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
// A path or a model's source, from os.fsencode.
std::string PathOf(const nb::bytes& bytes);

template <typename Items, typename Convert>
nb::list ListOf(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

// Reads keyword arguments. One that is missing or None leaves its target as it is.
class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  // `expected` names the type in the TypeError.
  template <typename T>
  bool Take(const char* key, T& target, const char* expected) {
    known_.emplace_back(key);
    if (!given_.contains(key) || given_[key].is_none()) return false;
    if (!nb::try_cast(given_[key], target)) Refuse(key, expected);
    return true;
  }

  // Raises TypeError for a keyword that nothing has taken.
  void Finish() const;

 private:
  [[noreturn]] void Refuse(const char* key, const char* expected) const;

  nb::dict given_;
  std::vector<std::string_view> known_;
};

}  // namespace parley::python
