#include "frontend/openai/audio/multipart.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace parley::frontend::openai {
namespace {

using Parts = std::vector<std::pair<std::string, std::string>>;

struct Collector final : MultipartParser::Sink {
  absl::Status OnPart(std::string name) override {
    parts.emplace_back(std::move(name), "");
    return absl::OkStatus();
  }
  absl::Status OnBytes(std::string_view bytes) override {
    parts.back().second += bytes;
    return absl::OkStatus();
  }

  Parts parts;
};

absl::StatusOr<Parts> Parse(std::string_view body, size_t longest_piece, std::mt19937& random) {
  PARLEY_ASSIGN_OR_RETURN(
      MultipartParser parser,
      MultipartParser::Create(R"(Multipart/Form-Data; charset=utf-8; BOUNDARY="b;b")"));
  Collector collector;
  while (!body.empty()) {
    const std::string_view piece = body.substr(0, 1 + random() % longest_piece);
    body.remove_prefix(piece.size());
    PARLEY_RETURN_IF_ERROR(parser.Feed(piece, collector));
  }
  PARLEY_RETURN_IF_ERROR(parser.Finish());
  return collector.parts;
}

// The contents come as close to the boundary as they may.
std::string RandomForm(std::mt19937& random, Parts& parts) {
  constexpr auto kPieces = std::to_array<std::string_view>(
      {"\r", "\n", "\r\n\r\n", "--", "\r\n--b;.", ".--b;b", "\r\n-", {"\0\xFF", 2}});
  constexpr auto kHeads = std::to_array<std::string_view>(
      {"\r\nContent-Disposition: form-data; name=\"a[]\"",
       " \t\r\ncontent-type: text/plain\r\ncontent-disposition:form-data;name=a[] ",
       "\r\nContent-Disposition: form-data; filename=\"x\\\"; name=y\"; name=\"a[]\"\r\nX: y"});
  std::string body = random() % 2 == 0 ? "" : "a preamble\r\n";
  for (size_t count = random() % 5; count > 0; --count) {
    std::string& content = parts.emplace_back("a[]", "").second;
    for (size_t i = random() % 12; i > 0; --i) content += kPieces[random() % kPieces.size()];
    absl::StrAppend(&body, "--b;b", kHeads[random() % kHeads.size()], "\r\n\r\n", content, "\r\n");
  }
  return body + "--b;b--";
}

TEST(Multipart, GivesThePartsWhereverTheBodyIsCut) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int round = 0; round < 2000; ++round) {
    Parts parts;
    const std::string body = RandomForm(random, parts);
    const auto parsed =
        Parse(body + (round % 2 == 0 ? "" : "\r\nan epilogue"), 1 + round % 50, random);
    ASSERT_TRUE(parsed.ok()) << parsed.status();
    ASSERT_EQ(*parsed, parts);
    ASSERT_FALSE(Parse(body.substr(0, random() % body.size()), 50, random).ok());
  }
}

TEST(Multipart, JudgesADamagedBodyAlikeWhereverItIsCut) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): repeatable
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    Parts parts;
    std::string body = RandomForm(random, parts);
    for (int i = 0; i < 3; ++i) body[random() % body.size()] = "\r\n-\";=\\b"[random() % 8];
    const auto whole = Parse(body, 1 << 20, random);
    ASSERT_EQ(Parse(body, 3, random), whole);
    refused += whole.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 1900);
}

}  // namespace
}  // namespace parley::frontend::openai
