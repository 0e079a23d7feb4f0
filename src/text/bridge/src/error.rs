//! Errors, and the guards that keep a failure from ending the process.

use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::sync::Once;

/// The values of absl::StatusCode.
#[derive(Clone, Copy)]
pub enum Code {
    InvalidArgument = 3,
    NotFound = 5,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Internal = 13,
}

#[derive(Clone)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The crates' messages may quote a whole input, so they are cut.
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        const LONGEST: usize = 600;
        let words: Vec<_> = message.as_ref().split_whitespace().take(LONGEST).collect();
        let mut message = words.join(" ");
        if message.len() > LONGEST {
            message.truncate(message.floor_char_boundary(LONGEST));
            message.push_str("...");
        }
        Self { code, message }
    }

    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }
}

/// Turns a panic into an error. Its message is dropped, because it may quote a prompt.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| set_hook(Box::new(|_| {})));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let message = "the text library cannot handle this input; simplify or shorten it";
        Err(Error::new(Code::Internal, message))
    })
}

/// For the compilers of grammars and templates, which recurse as deeply as their source is long.
/// Only the pages that are touched take memory.
pub fn with_deep_stack<T>(source_bytes: usize, work: impl FnOnce() -> T) -> T {
    stacker::grow((8 << 20) + source_bytes.min(1 << 20) * 2048, work)
}
