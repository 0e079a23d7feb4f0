// Served models are tested end to end, in tests/e2e/server/test_onnx.py.
#include "onnx/session.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::onnx {
namespace {

using test::Fails;
using test::Must;
using ::testing::ElementsAre;

// Fields of a protobuf message, for numbers and lengths below 128.
std::string Field(int number, int value) {
  return {static_cast<char>(number << 3), static_cast<char>(value)};
}
std::string Field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

// y = op(x), both of shape [batch, 2].
Session OneNode(const std::string& op, ElementType type) {
  const std::string shape = Field(1, Field(2, "batch")) + Field(1, Field(1, 2));
  const std::string tensor = Field(2, Field(1, Field(1, static_cast<int>(type)) + Field(2, shape)));
  const std::string graph =
      absl::StrCat(Field(1, Field(1, "x") + Field(2, "y") + Field(4, op)), Field(2, "graph"),
                   Field(11, Field(1, "x") + tensor), Field(12, Field(1, "y") + tensor));
  const test::TempDir dir;
  return Must(Session::Open(
      dir.Write("model.onnx", Field(1, 8) + Field(7, graph) + Field(8, Field(2, 17)))));
}

constexpr std::array<int64_t, 2> kShape = {1, 2};
const std::array<std::string, 1> kOutputNames = {"y"};

TEST(Session, DescribesItsTensors) {
  const Session session = OneNode("Neg", ElementType::kFp32);
  ASSERT_EQ(session.inputs().size(), 1);
  EXPECT_EQ(session.inputs()[0].type, ElementType::kFp32);
  EXPECT_THAT(session.inputs()[0].shape, ElementsAre(-1, 2));
  EXPECT_EQ(session.inputs()[0].first_axis, "batch");
  EXPECT_EQ(session.outputs().at(0).name, "y");
}

TEST(Session, GivesOutputsThatOutliveIt) {
  const std::array x = {1.5F, -2.0F};
  const Input input = {"x", ElementType::kFp32, kShape, std::as_bytes(std::span(x))};
  const Output y = Must(OneNode("Neg", ElementType::kFp32).Run({&input, 1}, kOutputNames)).at(0);
  EXPECT_THAT(y.shape, ElementsAre(1, 2));
  EXPECT_THAT(y.values<float>(), ElementsAre(-1.5, 2));
}

TEST(Session, CarriesStrings) {
  const Input input = {"x", ElementType::kString, kShape, {}, {"", "two"}};
  const Session session = OneNode("Identity", ElementType::kString);
  EXPECT_THAT(Must(session.Run({&input, 1}, kOutputNames)).at(0).strings, ElementsAre("", "two"));
}

TEST(Session, RefusesBadFilesAndInputs) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(Session::Open("README.md"), Fails(kInvalid, "README.md is no model"));
  const std::array x = {1, 2};
  const Input input = {"x", ElementType::kInt32, kShape, std::as_bytes(std::span(x))};
  EXPECT_THAT(OneNode("Neg", ElementType::kFp32).Run({&input, 1}, kOutputNames),
              Fails(kInvalid, "failed on these inputs"));
}

}  // namespace
}  // namespace parley::onnx
