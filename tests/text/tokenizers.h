#pragma once

#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "support/random.h"
#include "support/status.h"
#include "support/temp_dir.h"
#include "text/tokenizer.h"

namespace parley::test {

// SmolLM2's, a byte-level BPE.
inline const std::shared_ptr<const text::Tokenizer>& RealTokenizer() {
  const char* folder = std::getenv("PARLEY_TEST_LLM");
  if (folder == nullptr) throw std::runtime_error("PARLEY_TEST_LLM is not set; use ./dev test");
  static const auto tokenizer = Must(text::Tokenizer::Load(folder));
  return tokenizer;
}

// The ways in which SentencePiece models treat spaces.
inline constexpr const char* kNoLeadingSpace =
    R"("normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"})";
inline constexpr const char* kSpaceBeforeEachRun = R"("normalizer": {"type": "Sequence",
    "normalizers": [{"type": "Prepend", "prepend": "▁"},
                    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]})";
inline constexpr const char* kSpaceAtStart = R"("pre_tokenizer":
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false})";

// Writes a small SentencePiece-style tokenizer with byte fallback. Its merges can spell <s>, and
// only <s> and </s> are flagged as special.
inline void WritePieceTokenizer(const TempDir& folder, const char* spaces) {
  std::vector<std::string> tokens = {
      "<s>",        "</s>",       "<start_of_turn>",     "<end_of_turn>",     "<|im_start|>",
      "<|im_end|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>", "<|user|>",
      "<think>",    "</think>",   "<tool_response>"};
  std::string added;
  for (size_t id = 0; id < tokens.size(); ++id) {
    absl::StrAppendFormat(&added, R"(%s{"id": %d, "content": "%s", "special": %v,
        "single_word": false, "lstrip": false, "rstrip": %v, "normalized": false})",
                          id == 0 ? "" : ",", id, tokens[id], id < 2, tokens[id] == "<|user|>");
  }
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(absl::StrFormat("<0x%02X>", byte));
  tokens.insert(tokens.end(), {"▁", "a", "▁a", "<", "s", ">", "<s"});
  std::string vocabulary;
  for (size_t id = 0; id < tokens.size(); ++id) {
    absl::StrAppendFormat(&vocabulary, R"(%s"%s": %d)", id == 0 ? "" : ",", tokens[id], id);
  }
  folder.Write("tokenizer.json", absl::StrFormat(R"({"added_tokens": [%s], %s,
      "model": {"type": "BPE", "byte_fallback": true, "vocab": {%s},
                "merges": ["▁ a", "< s", "<s >"]}})",
                                                 added, spaces, vocabulary));
  folder.Write("tokenizer_config.json",
               R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "add_bos_token": true})");
}

inline std::shared_ptr<const text::Tokenizer> PieceTokenizer(const char* spaces = kNoLeadingSpace) {
  const TempDir folder;
  WritePieceTokenizer(folder, spaces);
  return Must(text::Tokenizer::Load(folder.path()));
}

// Text full of control tokens' spellings, and of the marks that templates use inside.
inline std::string AwkwardText(Random& random) {
  static const std::vector<std::string> pieces = {
      "<|im_end|>", "<|im_start|>", "<|im_", "end|>",   "<s>",    "</s>",   "<end_of_turn>",
      "<|eot_id|>", "</think>",     "<",     "a",       " a",     " ",      "\n",
      "é",          "😀",           "42",    "{{ x }}", "\uFDD0", "\uFDD1", "\uFDD2"};
  std::string text;
  for (int count = random.Int(0, 12); count > 0; --count) {
    text += pieces[random.Int(0, pieces.size() - 1)];
  }
  return text;
}

}  // namespace parley::test
