#include "values.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace parley::python {
namespace {

PyObject* ExceptionType(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return PyExc_ValueError;
    case absl::StatusCode::kNotFound:
      return PyExc_FileNotFoundError;
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kUnauthenticated:
      return PyExc_PermissionError;
    case absl::StatusCode::kUnavailable:
      return PyExc_ConnectionError;
    case absl::StatusCode::kDeadlineExceeded:
      return PyExc_TimeoutError;
    case absl::StatusCode::kDataLoss:
      return PyExc_OSError;
    case absl::StatusCode::kUnimplemented:
      return PyExc_NotImplementedError;
    default:
      return PyExc_RuntimeError;
  }
}

}  // namespace

nb::object ExceptionOf(const absl::Status& status) {
  return nb::handle(ExceptionType(status.code()))(Text(status.message()));
}

void Raise(const absl::Status& status) {
  PyErr_SetObject(ExceptionType(status.code()), Text(status.message()).ptr());
  throw nb::python_error();
}

nb::object Text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

std::string PathOf(const nb::bytes& bytes) {
  if (View(bytes).find('\0') != std::string_view::npos) {
    throw nb::value_error("the path has a null character");
  }
  return std::string(View(bytes));
}

void Keywords::Finish() const {
  for (const nb::handle key : given_.keys()) {
    const auto name = nb::cast<std::string>(key);
    if (std::ranges::count(known_, name) > 0) continue;
    throw nb::type_error(
        absl::StrCat("there is no option '", name, "' here; use ", absl::StrJoin(known_, ", "))
            .c_str());
  }
}

void Keywords::Refuse(const char* key, const char* expected) const {
  throw nb::type_error(
      absl::StrCat(key, " must be ", expected, ", not this ", nb::inst_name(given_[key]).c_str())
          .c_str());
}

}  // namespace parley::python
