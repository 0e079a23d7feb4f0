//! Tokenizers, chat templates and grammars behind the C interface of src/text/bridge.h.

mod bpe_files;
mod error;
mod ffi;
mod folder;
mod grammar;
mod python;
mod schema;
mod template;
mod tokenizer;
mod vocabulary;
