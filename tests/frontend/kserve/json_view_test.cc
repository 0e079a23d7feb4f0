#include "frontend/kserve/json_view.h"

#include "json/limits.h"
#include "support/status.h"

namespace parley::frontend::kserve {
namespace {

using test::Fails;
using test::Must;
using ::testing::ElementsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::vector<std::string> Texts(JsonView list,
                               absl::Status (JsonView::*walk)(JsonView::Visit) const) {
  std::vector<std::string> texts;
  EXPECT_TRUE((list.*walk)([&](JsonView value) {
                texts.emplace_back(value.text());
                return absl::OkStatus();
              }).ok());
  return texts;
}

TEST(JsonView, GivesItemsAndLeavesAsTheyAreWritten) {
  const auto json = Must(JsonDocument::ParseObject(
      R"( {"a" : [ 1 , -2.50,[ NaN,[],-Infinity ] ,"x,y",null,{"b":1e999} ], "c":Infinity } )"));
  EXPECT_THAT(
      Texts(json.root()["a"], &JsonView::ForEachItem),
      ElementsAre("1", "-2.50", "[ NaN,[],-Infinity ]", R"("x,y")", "null", R"({"b":1e999})"));
  EXPECT_THAT(Texts(json.root()["a"], &JsonView::ForEachLeaf),
              ElementsAre("1", "-2.50", "NaN", "-Infinity", R"("x,y")", "null", R"({"b":1e999})"));
  EXPECT_TRUE(json.root()["c"].is(JsonView::Kind::kNumber));
  EXPECT_TRUE(json.root()["b"].is(JsonView::Kind::kNull));
}

TEST(JsonView, UnescapesStringsAndCompactsTheRest) {
  const auto json =
      Must(JsonDocument::ParseObject(R"({"\u0061": "\"\ud83d\ude00\n", "b": [ 1, " " ]})"));
  EXPECT_EQ(json.root()["a"].String(), "\"😀\n");
  EXPECT_EQ(json.root()["b"].String(), R"([1," "])");
}

TEST(JsonView, RefusesWhatIsMalformedEvenWhereNothingReadsIt) {
  for (const std::string value : {"", "01", "1.", "nan", "tru", "[1,]", "[1 2]", "[1", "1}", "1},{",
                                  R"("\x")", R"("\ud83d")", "\"\xFF\"", "\"\n\"", R"(["a":1])"}) {
    EXPECT_THAT(JsonDocument::ParseObject(R"({"a":)" + value + "}"),
                Fails(kInvalid, "not valid JSON"))
        << value;
  }
  EXPECT_THAT(JsonDocument::ParseObject(" "), Fails(kInvalid, "not valid JSON"));
  EXPECT_THAT(JsonDocument::ParseObject("{}],[{}"), Fails(kInvalid, "not valid JSON"));
  EXPECT_THAT(JsonDocument::ParseObject(R"({"inputs": [})"), Fails(kInvalid, "at byte 12 of 13"));
  EXPECT_THAT(JsonDocument::ParseObject("3"), Fails(kInvalid, "is 3, but must be a JSON object"));
}

TEST(JsonView, BoundsTheDepth) {
  const auto nested = [](size_t lists) {
    return R"({"a":)" + std::string(lists, '[') + std::string(lists, ']') + "}";
  };
  EXPECT_TRUE(JsonDocument::ParseObject(nested(JsonLimits().depth - 1)).ok());
  EXPECT_THAT(JsonDocument::ParseObject(nested(JsonLimits().depth)),
              Fails(kInvalid, "deeper than 100"));
}

}  // namespace
}  // namespace parley::frontend::kserve
