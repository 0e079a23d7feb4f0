//! Chat templates.
//!
//! A mark goes before each control token in the template's source, and is escaped in every string
//! of the conversation. Only marked spellings in the output count, so no cutting or joining of
//! users' text can make one.

use std::io::Write;
use std::sync::Arc;

use minijinja::{Environment, ErrorKind, Value};
use serde_json::{Map, Value as Json};

use crate::error::{Error, Result, with_deep_stack};
use crate::python;
use crate::tokenizer::Tokenizer;
use crate::vocabulary::{Range, Vocabulary};

// Noncharacters, which Unicode sets aside for a program's own use.
const MARK: char = '\u{FDD0}';
const ESCAPE: char = '\u{FDD1}';
const ESCAPED_MARK: char = '\u{FDD2}';

/// Instructions for one rendering. The largest common templates take a few hundred for a message.
const FUEL: u64 = 10_000_000;

fn push_escaped(text: &mut String, c: char) {
    match c {
        MARK => text.extend([ESCAPE, ESCAPED_MARK]),
        ESCAPE => text.extend([ESCAPE, ESCAPE]),
        _ => text.push(c),
    }
}

fn escape(text: &str) -> Value {
    if !text.contains([MARK, ESCAPE]) {
        return text.into();
    }
    let mut escaped = String::new();
    text.chars().for_each(|c| push_escaped(&mut escaped, c));
    escaped.into()
}

fn mark(trusted: &str, vocabulary: &Vocabulary) -> String {
    // Some templates put a token together from `<|`, the role and `|>`.
    const OPENINGS: [&str; 3] = ["<|'", "<|\"", "<|{{"];
    let mut marked = String::new();
    for (at, c) in trusted.char_indices() {
        let opens = OPENINGS.iter().any(|one| trusted[at..].starts_with(one));
        if opens || vocabulary.control_at(trusted, at).is_some() {
            marked.push(MARK);
        }
        push_escaped(&mut marked, c);
    }
    marked
}

/// The text as it is without marks and escapes, and the offsets that were marked.
fn unmark(marked: &str) -> (String, Vec<usize>) {
    let mut text = String::with_capacity(marked.len());
    let mut marks = Vec::new();
    let mut chars = marked.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            MARK => marks.push(text.len()),
            ESCAPE => match chars.next_if(|&next| next == ESCAPE || next == ESCAPED_MARK) {
                Some(ESCAPED_MARK) => text.push(MARK),
                _ => text.push(ESCAPE),
            },
            _ => text.push(c),
        }
    }
    (text, marks)
}

fn untrusted(json: &Json) -> Value {
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => match number.as_i128() {
            Some(whole) => whole.into(),
            None => number.as_f64().into(),
        },
        Json::String(text) => escape(text),
        Json::Array(all) => all.iter().map(untrusted).collect::<Vec<_>>().into(),
        Json::Object(fields) => entries(fields).collect(),
    }
}

fn entries(fields: &Map<String, Json>) -> impl Iterator<Item = (Value, Value)> {
    fields.iter().map(|(key, value)| (escape(key), untrusted(value)))
}

fn parse_object(json: &str, what: &str) -> Result<Map<String, Json>> {
    match serde_json::from_str(json) {
        _ if json.is_empty() => Ok(Map::new()),
        Ok(Json::Object(fields)) => Ok(fields),
        Ok(_) => Err(Error::invalid(format!("{what} must be a JSON object"))),
        Err(why) => Err(Error::invalid(format!("{what} are not valid JSON: {why}"))),
    }
}

/// Makes plain blocks of the `generation` blocks, which only serve training.
fn without_generation_tags(source: &str) -> String {
    let tags = source.split("{%").enumerate().map(|(index, piece)| {
        let tag = piece.split_once("%}").filter(|_| index > 0);
        match tag.map(|(name, _)| name.trim_matches([' ', '-', '+'])) {
            Some("generation") => piece.replacen("generation", "if true", 1),
            Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
            _ => piece.to_owned(),
        }
    });
    tags.collect::<Vec<_>>().join("{%")
}

struct BoundedOutput {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub struct Message<'a> {
    pub role: &'a str,
    pub content: &'a str,
    pub fields_json: &'a str,
}

pub struct Template {
    environment: Environment<'static>,
    tokenizer: Arc<Tokenizer>,
    pub source: String,
}

impl Template {
    const NAME: &str = "chat template";

    pub fn compile(tokenizer: Arc<Tokenizer>, source: &str) -> Result<Self> {
        let mut environment = python::environment();
        environment.set_fuel(Some(FUEL));
        for (name, spelling) in &tokenizer.settings.named_tokens {
            environment.add_global(name.clone(), mark(spelling, &tokenizer.vocabulary));
        }
        let source = without_generation_tags(&source.replace("\r\n", "\n"));
        let marked = mark(&source, &tokenizer.vocabulary);
        with_deep_stack(source.len(), || environment.add_template_owned(Self::NAME, marked))
            .map_err(|why| {
                Error::invalid(format!("the chat template is not valid Jinja: {why}"))
            })?;
        Ok(Self { environment, tokenizer, source })
    }

    pub fn render(
        &self,
        messages: &[Message],
        add_generation_prompt: bool,
        variables_json: &str,
        limit: usize,
    ) -> Result<(String, Vec<Range>)> {
        let mut conversation = Vec::new();
        for message in messages {
            let mut fields = parse_object(message.fields_json, "the fields of a message")?;
            // As in transformers, since some templates know it by that name.
            if let Some(reasoning) = fields.get("reasoning_content").cloned() {
                fields.entry("thinking").or_insert(reasoning);
            }
            let basics = [("role", message.role), ("content", message.content)];
            let basics = basics.map(|(key, text)| (Value::from(key), escape(text)));
            conversation.push(basics.into_iter().chain(entries(&fields)).collect::<Value>());
        }
        let mut variables = parse_object(variables_json, "the template's variables")?;
        for name in ["tools", "documents"] {
            variables.entry(name).or_insert(Json::Null);
        }
        let fixed = [
            ("messages".into(), conversation.into()),
            ("add_generation_prompt".into(), add_generation_prompt.into()),
        ];
        let context: Value = entries(&variables).chain(fixed).collect();

        let mut output = BoundedOutput { bytes: Vec::new(), limit };
        self.environment
            .get_template(Self::NAME)
            .and_then(|template| template.render_captured_to(context, &mut output).map(drop))
            .map_err(|why| explain(&why, limit))?;
        let (text, marks) = unmark(&String::from_utf8_lossy(&output.bytes));
        let mut controls: Vec<Range> = Vec::new();
        for at in marks {
            if controls.last().is_none_or(|last| last.end as usize <= at) {
                controls.extend(self.tokenizer.vocabulary.control_at(&text, at));
            }
        }
        Ok((text, controls))
    }
}

fn explain(why: &minijinja::Error, limit: usize) -> Error {
    Error::invalid(match why.kind() {
        ErrorKind::OutOfFuel => "the chat template runs too long; shorten the conversation".into(),
        ErrorKind::WriteFailure => {
            format!("the prompt is over {limit} bytes; shorten the conversation")
        }
        _ => {
            let reason = unmark(&why.detail().map_or(why.to_string(), str::to_owned)).0;
            let line = why.line().unwrap_or(1);
            format!("the chat template refuses the conversation: {reason} (line {line})")
        }
    })
}
