// The C interface of the Rust library in bridge/. Its types are repeated in bridge/src/ffi.rs.
//
// A function with an `out` returns an absl::StatusCode, and then `out` holds its result or the
// error's message. No function unwinds. Only a matcher is not thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct ParleyTokenizer;
struct ParleyTemplate;
struct ParleyMatcher;

// Borrowed. The size counts elements.
struct ParleySlice {
  const void* data;
  size_t size;
};

// Owned by Rust. Starts zeroed, and goes to parley_buffer_free.
struct ParleyBuffer {
  char* data;
  size_t size;
};

struct ParleyRange {
  uint32_t begin, end, id;
};

struct ParleyMessage {
  ParleySlice role, content, fields_json;
};

struct ParleySchema {
  ParleySlice source;
  bool strict;
};

// Valid for as long as the tokenizer.
struct ParleyVocabulary {
  ParleySlice bytes;       // of all tokens
  ParleySlice offsets;     // uint32_t, one more than there are tokens
  ParleySlice is_control;  // bool
  ParleySlice start_ids;   // uint32_t
  ParleySlice end_ids;     // uint32_t
  int32_t bos_id;          // or -1
  // NaN where the model recommends nothing.
  double do_sample, temperature, top_k, top_p, min_p, repetition_penalty;
};

void parley_buffer_free(ParleyBuffer buffer);

int parley_tokenizer_load(ParleySlice folder, ParleyTokenizer** tokenizer, ParleyBuffer* out);
void parley_tokenizer_free(ParleyTokenizer* tokenizer);
ParleyVocabulary parley_tokenizer_vocabulary(const ParleyTokenizer* tokenizer);
// Or -1.
int32_t parley_tokenizer_find(const ParleyTokenizer* tokenizer, ParleySlice token);
// `controls` are ParleyRanges, and so is the result, of which `begin` is unused.
int parley_tokenizer_encode(const ParleyTokenizer* tokenizer, ParleySlice text,
                            ParleySlice controls, size_t from, bool at_start, ParleyBuffer* out);
// Gives uint32_t ids.
int parley_tokenizer_encode_whole(const ParleyTokenizer* tokenizer, ParleySlice text,
                                  ParleyBuffer* out);
// Gives ParleyRanges.
int parley_tokenizer_controls(const ParleyTokenizer* tokenizer, ParleySlice text,
                              ParleyBuffer* out);

// A null `source` stands for the model's own.
int parley_template_compile(const ParleyTokenizer* tokenizer, const ParleySlice* source,
                            ParleyTemplate** chat_template, ParleyBuffer* out);
void parley_template_free(ParleyTemplate* chat_template);
// Valid for as long as the template.
ParleySlice parley_template_source(const ParleyTemplate* chat_template);
// Gives the text in `out`, and ParleyRanges in `controls`.
int parley_template_render(const ParleyTemplate* chat_template, ParleySlice messages,
                           bool add_generation_prompt, ParleySlice variables_json, size_t max_bytes,
                           ParleyBuffer* controls, ParleyBuffer* out);

// `kind` is 0 for the one JSON Schema in `schemas`, 1 for a regex, and 2 for Lark, which may refer
// to them. They are ParleySchemas.
int parley_matcher_new(const ParleyTokenizer* tokenizer, int kind, ParleySlice source,
                       ParleySlice schemas, ParleyMatcher** matcher, ParleyBuffer* out);
void parley_matcher_free(ParleyMatcher* matcher);
ParleyMatcher* parley_matcher_clone(const ParleyMatcher* matcher);
int parley_matcher_mask(ParleyMatcher* matcher, uint32_t* mask, size_t words, ParleyBuffer* out);
int parley_matcher_consume(ParleyMatcher* matcher, uint32_t id, ParleyBuffer* out);
// Gives uint32_t ids.
int parley_matcher_forced(ParleyMatcher* matcher, ParleyBuffer* out);
bool parley_matcher_accepts(ParleyMatcher* matcher);
bool parley_matcher_must_stop(const ParleyMatcher* matcher);

}  // extern "C"
