//! The functions of src/text/bridge.h, which states their contracts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::error::{Code, Error, Result, guarded};
use crate::grammar::{Compiler, Matcher, Schema};
use crate::template::{Message, Template};
use crate::tokenizer::Tokenizer;
use crate::vocabulary::Range;

/// A slice whose data may be null if it is empty.
#[repr(C)]
pub struct Slice<'a, T> {
    data: *const T,
    size: usize,
    owner: std::marker::PhantomData<&'a [T]>,
}

impl<'a, T> Slice<'a, T> {
    fn of(all: &'a [T]) -> Self {
        Self { data: all.as_ptr(), size: all.len(), owner: std::marker::PhantomData }
    }

    fn get(&self) -> &'a [T] {
        // SAFETY: the caller lends that many elements for the call.
        if self.size == 0 {
            &[]
        } else {
            unsafe { std::slice::from_raw_parts(self.data, self.size) }
        }
    }
}

impl<'a> Slice<'a, u8> {
    fn text(&self, what: &str) -> Result<&'a str> {
        str::from_utf8(self.get()).map_err(|why| {
            let at = why.valid_up_to();
            Error::invalid(format!("{what} is not UTF-8 at byte {at}; convert it to UTF-8"))
        })
    }
}

#[repr(C)]
pub struct Buffer {
    data: *mut u8,
    size: usize,
}

/// Types without padding.
trait Plain {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for Range {}

impl Buffer {
    const EMPTY: Self = Self { data: std::ptr::null_mut(), size: 0 };

    fn of<T: Plain>(values: &[T]) -> Self {
        let size = size_of_val(values);
        // SAFETY: every byte of a plain value is initialized.
        let bytes: &[u8] = unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size) };
        Self { data: Box::into_raw(Box::<[u8]>::from(bytes)).cast(), size }
    }
}

#[repr(C)]
pub struct RawMessage<'a> {
    role: Slice<'a, u8>,
    content: Slice<'a, u8>,
    fields_json: Slice<'a, u8>,
}

#[repr(C)]
pub struct RawSchema<'a> {
    source: Slice<'a, u8>,
    strict: bool,
}

#[repr(C)]
pub struct RawVocabulary<'a> {
    bytes: Slice<'a, u8>,
    offsets: Slice<'a, u32>,
    is_control: Slice<'a, bool>,
    start_ids: Slice<'a, u32>,
    end_ids: Slice<'a, u32>,
    bos_id: i32,
    sampler: [f64; 6],
}

pub struct Loaded {
    tokenizer: Arc<Tokenizer>,
    compiler: OnceLock<Result<Compiler>>,
}

fn answer(out: &mut Buffer, work: impl FnOnce() -> Result<Buffer>) -> i32 {
    let (buffer, code) = match guarded(work) {
        Ok(buffer) => (buffer, 0),
        Err(why) => (Buffer::of(why.message.as_bytes()), why.code as i32),
    };
    *out = buffer;
    code
}

fn create<T>(made: &mut Option<Box<T>>, out: &mut Buffer, make: impl FnOnce() -> Result<T>) -> i32 {
    answer(out, || {
        *made = Some(Box::new(make()?));
        Ok(Buffer::EMPTY)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn parley_buffer_free(buffer: Buffer) {
    if !buffer.data.is_null() {
        // SAFETY: it came from Buffer::of.
        drop(unsafe {
            Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.data, buffer.size))
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_load(
    folder: Slice<u8>,
    made: &mut Option<Box<Loaded>>,
    out: &mut Buffer,
) -> i32 {
    create(made, out, || {
        let tokenizer = Arc::new(Tokenizer::load(Path::new(OsStr::from_bytes(folder.get())))?);
        Ok(Loaded { tokenizer, compiler: OnceLock::new() })
    })
}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_free(_: Box<Loaded>) {}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_vocabulary(loaded: &Loaded) -> RawVocabulary<'_> {
    let tokenizer = &loaded.tokenizer;
    let settings = ["do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"];
    RawVocabulary {
        bytes: Slice::of(&tokenizer.vocabulary.bytes),
        offsets: Slice::of(&tokenizer.vocabulary.offsets),
        is_control: Slice::of(&tokenizer.vocabulary.is_control),
        start_ids: Slice::of(&tokenizer.start_ids),
        end_ids: Slice::of(&tokenizer.end_ids),
        bos_id: tokenizer.bos_id.map_or(-1, |id| id as i32),
        sampler: settings.map(|name| tokenizer.settings.sampler(name)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_find(loaded: &Loaded, token: Slice<u8>) -> i32 {
    let found = guarded(|| Ok(loaded.tokenizer.find(token.text("the token")?)));
    found.ok().flatten().map_or(-1, |id| id as i32)
}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_encode(
    loaded: &Loaded,
    text: Slice<u8>,
    controls: Slice<Range>,
    from: usize,
    at_start: bool,
    out: &mut Buffer,
) -> i32 {
    answer(out, || {
        let tokens =
            loaded.tokenizer.encode(text.text("the text")?, controls.get(), from, at_start)?;
        Ok(Buffer::of(&tokens))
    })
}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_encode_whole(
    loaded: &Loaded,
    text: Slice<u8>,
    out: &mut Buffer,
) -> i32 {
    answer(out, || Ok(Buffer::of(&loaded.tokenizer.encode_whole(text.text("the text")?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn parley_tokenizer_controls(loaded: &Loaded, text: Slice<u8>, out: &mut Buffer) -> i32 {
    let vocabulary = &loaded.tokenizer.vocabulary;
    answer(out, || Ok(Buffer::of(&vocabulary.find_controls(text.text("the text")?))))
}

#[unsafe(no_mangle)]
extern "C" fn parley_template_compile(
    loaded: &Loaded,
    source: Option<&Slice<u8>>,
    made: &mut Option<Box<Template>>,
    out: &mut Buffer,
) -> i32 {
    create(made, out, || {
        let source = match source {
            Some(given) => given.text("the chat template")?,
            None => loaded.tokenizer.settings.chat_template.as_deref().ok_or_else(|| {
                Error::new(Code::NotFound, "the model has no chat template; use it with plain text")
            })?,
        };
        Template::compile(loaded.tokenizer.clone(), source)
    })
}

#[unsafe(no_mangle)]
extern "C" fn parley_template_free(_: Box<Template>) {}

#[unsafe(no_mangle)]
extern "C" fn parley_template_source(template: &Template) -> Slice<'_, u8> {
    Slice::of(template.source.as_bytes())
}

#[unsafe(no_mangle)]
extern "C" fn parley_template_render(
    template: &Template,
    messages: Slice<RawMessage>,
    add_generation_prompt: bool,
    variables_json: Slice<u8>,
    max_bytes: usize,
    controls: &mut Buffer,
    out: &mut Buffer,
) -> i32 {
    answer(out, || {
        let mut checked = Vec::new();
        for message in messages.get() {
            checked.push(Message {
                role: message.role.text("a role")?,
                content: message.content.text("a message")?,
                fields_json: message.fields_json.text("a message")?,
            });
        }
        let variables = variables_json.text("a variable")?;
        let (text, ranges) =
            template.render(&checked, add_generation_prompt, variables, max_bytes)?;
        *controls = Buffer::of(&ranges);
        Ok(Buffer::of(text.as_bytes()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_new(
    loaded: &Loaded,
    kind: i32,
    source: Slice<u8>,
    schemas: Slice<RawSchema>,
    made: &mut Option<Box<Matcher>>,
    out: &mut Buffer,
) -> i32 {
    create(made, out, || {
        let compiler = loaded.compiler.get_or_init(|| Compiler::new(&loaded.tokenizer));
        let mut checked = Vec::new();
        for RawSchema { source, strict } in schemas.get() {
            checked.push(Schema { source: source.text("the JSON Schema")?, strict: *strict });
        }
        let source = source.text("the constraint")?;
        compiler.as_ref().map_err(Error::clone)?.compile(kind, source, &checked)
    })
}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_free(_: Box<Matcher>) {}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_clone(matcher: &Matcher) -> Box<Matcher> {
    Box::new(guarded(|| Ok(matcher.fork())).unwrap_or_else(|_| Matcher::failed()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn parley_matcher_mask(
    matcher: &mut Matcher,
    mask: *mut u32,
    words: usize,
    out: &mut Buffer,
) -> i32 {
    // SAFETY: the caller lends that many words for the call.
    let mask =
        if words == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(mask, words) } };
    answer(out, || matcher.fill_mask(mask).map(|()| Buffer::EMPTY))
}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_consume(matcher: &mut Matcher, id: u32, out: &mut Buffer) -> i32 {
    answer(out, || matcher.consume(id).map(|()| Buffer::EMPTY))
}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_forced(matcher: &mut Matcher, out: &mut Buffer) -> i32 {
    answer(out, || Ok(Buffer::of(&matcher.forced()?)))
}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_accepts(matcher: &mut Matcher) -> bool {
    guarded(|| Ok(matcher.accepts())).unwrap_or(false)
}

#[unsafe(no_mangle)]
extern "C" fn parley_matcher_must_stop(matcher: &Matcher) -> bool {
    matcher.must_stop()
}
