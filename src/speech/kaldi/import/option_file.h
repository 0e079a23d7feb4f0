#pragma once

#include <cfloat>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "itf/options-itf.h"

namespace parley::speech {

// Kaldi's "--name=value" options, with where each came from. Code takes the options that it knows,
// as Kaldi's own structs do through Register, and then Check reports bad values and leftovers.
class OptionFile final : public kaldi::OptionsItf {
 public:
  // A later value replaces an earlier one.
  absl::Status Read(const std::filesystem::path& path);
  void Set(std::string_view name, std::string value, std::string origin);

  // These leave `value` alone if the option is absent.
  void Take(const std::string& name, bool& value);
  void Take(const std::string& name, std::string& value);
  void Take(const std::string& name, int& value, int low, int high);
  void Take(const std::string& name, float& value, float low, float high);
  // Integers separated by colons or commas.
  void Take(const std::string& name, std::vector<int>& values, int low, int high);

  // Takes these options, and returns those that were there. A name with a final dot is a prefix.
  std::vector<std::string> Drop(std::span<const std::string_view> names);

  absl::Status Check() const;

  // For Kaldi's option structs, which also pass a help text.
  using Text = const std::string&;
  void Register(Text name, bool* value, Text) override { Take(name, *value); }
  void Register(Text name, std::string* value, Text) override { Take(name, *value); }
  void Register(Text name, int32_t* value, Text) override { TakeAs<int>(name, *value, INT32_MIN); }
  void Register(Text name, uint32_t* value, Text) override { TakeAs<int>(name, *value, 0); }
  void Register(Text name, float* value, Text) override { TakeAs<float>(name, *value, -FLT_MAX); }
  void Register(Text name, double* value, Text) override { TakeAs<float>(name, *value, -FLT_MAX); }

 private:
  struct Entry {
    std::string value;
    std::string origin;
    bool taken = false;
  };

  template <typename Narrow, typename Number>
  void TakeAs(const std::string& name, Number& value, Narrow low) {
    auto narrow = static_cast<Narrow>(value);
    Take(name, narrow, low, std::numeric_limits<Narrow>::max());
    value = narrow;
  }

  const Entry* Find(const std::string& name);
  void Refuse(const std::string& name, const Entry& entry, std::string_view allowed);

  std::map<std::string, Entry> entries_;
  std::vector<std::string> problems_;
};

// Fills Kaldi's option structs from one file. An empty path leaves their defaults.
template <typename... Options>
absl::Status ReadKaldiOptions(const std::filesystem::path& path, Options&... options) {
  OptionFile file;
  if (absl::Status read = path.empty() ? absl::OkStatus() : file.Read(path); !read.ok())
    return read;
  (options.Register(&file), ...);
  return file.Check();
}

}  // namespace parley::speech
