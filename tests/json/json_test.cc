#include "json/json.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace parley {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string ErrorOf(std::string_view text, size_t max_values = JsonLimits().values) {
  const absl::Status status = ParseJson(text, "the text", {.values = max_values}).status();
  EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

std::string ObjectWithKeys(size_t count) {
  std::string text = "{";
  for (size_t i = 0; i < count; ++i) absl::StrAppend(&text, i > 0 ? "," : "", "\"", i, "\":0");
  return text + "}";
}

TEST(Json, KeepsEveryKindOfValueAndTheOrderOfKeys) {
  for (const char* text : {R"({"z":[1,-2,2.5,{"b":[],"a":{}},[null]],"a":"é","m":true})", "3",
                           "null", R"("[")", "[18446744073709551615]"}) {
    EXPECT_EQ(JsonText(ParseJson(text, "").value()), text);
  }
  EXPECT_EQ(JsonText(ParseJson(R"({"a":[1],"b":2,"a":3})", "").value()), R"({"a":3,"b":2})");
}

TEST(Json, BoundsTheDepth) {
  const std::string deepest =
      std::string(JsonLimits().depth, '[') + std::string(JsonLimits().depth, ']');
  EXPECT_EQ(ErrorOf(deepest), "");
  EXPECT_THAT(ErrorOf("[" + deepest + "]"), HasSubstr("the text nests deeper than 100"));
}

TEST(Json, BoundsTheValues) {
  EXPECT_EQ(ErrorOf(R"([1,{"a":",,,"}])", 3), "");
  EXPECT_THAT(ErrorOf(R"([1,{"a":2},3])", 3), HasSubstr("more than 3 JSON values"));
}

TEST(Json, BoundsTheKeysOfOneObjectAndOfAll) {
  EXPECT_THAT(ErrorOf(ObjectWithKeys(JsonLimits::kMaxKeys + 1)), HasSubstr("more than 4096 keys"));
  const std::string object = ObjectWithKeys(100);
  EXPECT_EQ(ErrorOf(object, 400), "");
  EXPECT_THAT(ErrorOf("[" + object + "," + object + "]", 400), HasSubstr("too many keys"));
}

TEST(Json, AnErrorIsShortAndDoesNotEchoTheText) {
  EXPECT_THAT(ErrorOf(""), HasSubstr("the text is not valid JSON"));
  EXPECT_THAT(ErrorOf("{} {}"), HasSubstr("not valid JSON"));
  EXPECT_THAT(ErrorOf("\"secret\xFF\""), AllOf(HasSubstr("UTF-8"), Not(HasSubstr("secret"))));
  EXPECT_THAT(ErrorOf(std::string(1000, '9')).size(),
              testing::AllOf(testing::Gt(0), testing::Lt(250)));
}

TEST(Json, ReadsTheMembersOfAnObject) {
  EXPECT_THAT(ParseJsonObject("[]", "the text").status().message(), HasSubstr("must be an object"));
  const Json object = ParseJsonObject(R"({"a":1,"b":null})", "").value();
  EXPECT_EQ(*Member(object, "a"), 1);
  EXPECT_EQ(Member(object, "b"), nullptr);
  EXPECT_EQ(Member(object, "c"), nullptr);
  EXPECT_EQ(Member(object["a"], "a"), nullptr);
}

}  // namespace
}  // namespace parley
