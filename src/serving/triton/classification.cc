#include "serving/triton/classification.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::serving {
namespace {

template <typename Number>
void AppendTop(std::string_view item, size_t count, std::span<const std::string> labels,
               std::string& out) {
  std::vector<Number> values(item.size() / sizeof(Number));
  if (values.empty()) return;
  std::memcpy(values.data(), item.data(), item.size());
  std::vector<uint32_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + count, [&](uint32_t a, uint32_t b) {
    if (std::isnan(values[a]) != std::isnan(values[b])) return std::isnan(values[b]);
    return values[a] > values[b] || (!(values[b] > values[a]) && a < b);
  });
  for (const uint32_t index : std::span(order).first(count)) {
    std::string text = absl::StrCat(std::to_string(values[index]), ":", index);
    if (index < labels.size() && !labels[index].empty()) absl::StrAppend(&text, ":", labels[index]);
    AppendBytesElement(text, out);
  }
}

}  // namespace

bool CanClassify(DataType type) {
  return VisitNumberType(type, [](auto) {});
}

absl::StatusOr<Tensor> Classify(const Tensor& scores, bool batched, int64_t count,
                                std::span<const std::string> labels) {
  batched &= !scores.shape.empty();
  const int64_t items = batched ? scores.shape[0] : 1;
  const size_t item_bytes = scores.data.size() / std::max<int64_t>(items, 1);
  const auto elements = static_cast<int64_t>(item_bytes / ElementBytes(scores.type));
  if (elements > kMaxClassifiedElements) {
    return Invalid("output ", Quote(scores.name), " has ", elements,
                   " elements; classification takes at most ", kMaxClassifiedElements);
  }
  count = std::min(count, elements);
  Tensor top{.name = scores.name,
             .type = DataType::kBytes,
             .shape = batched ? Shape{items, count} : Shape{count}};
  VisitNumberType(scores.type, [&](auto number) {
    for (int64_t i = 0; i < items; ++i) {
      const auto item = std::string_view(scores.data).substr(i * item_bytes, item_bytes);
      AppendTop<decltype(number)>(item, count, labels, top.data);
    }
  });
  return top;
}

}  // namespace parley::serving
