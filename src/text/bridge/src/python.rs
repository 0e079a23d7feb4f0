//! Makes minijinja behave as jinja2 does within transformers.

use std::ffi::CString;
use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

const MAX_DEPTH: usize = 130;
const MAX_INDENT: usize = 16;

type Result<T> = std::result::Result<T, Error>;

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|out, _, value| match value.as_str() {
        Some(text) => Ok(out.write_str(text)?),
        None => Ok(out.write_str(&to_string(value)?)?),
    });
    environment.add_filter("string", to_string);
    environment.add_filter("tojson", to_json);
    environment.add_test("iterable", is_collection);
    environment.add_test("sequence", is_collection);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
    environment.add_function("strftime_now", strftime_now);
    environment
}

fn is_collection(value: &Value) -> bool {
    use ValueKind::{Iterable, Map, Seq, String, Undefined};
    matches!(value.kind(), Iterable | Map | Seq | String | Undefined)
}

fn strftime_now(format: &str) -> Result<String> {
    let format = CString::new(format).map_err(|_| failure("the time format has a NUL"))?;
    let mut text = [0u8; 512];
    // SAFETY: each pointer is to a live value, and strftime is told the size of its buffer.
    let length = unsafe {
        let mut local = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &local)
    };
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}

/// Python's `str`.
fn to_string(value: &Value) -> Result<String> {
    match value.kind() {
        ValueKind::Undefined | ValueKind::String => Ok(value.to_string()),
        _ => Printer::default().print(value),
    }
}

/// Python's `json.dumps`.
fn to_json(value: &Value, options: Kwargs) -> Result<String> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| width.min(MAX_INDENT));
    let separators = match options.get::<Option<Vec<String>>>("separators")? {
        Some(pair) => Some(pair.try_into().map_err(|_| failure("tojson takes two separators"))?),
        None => indent.map(|_| [",".into(), ": ".into()]),
    };
    let printer = Printer {
        json: true,
        ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
        sorted: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
        indent,
        separators,
        text: String::new(),
    };
    options.assert_all_used()?;
    printer.print(value)
}

/// Writes values as JSON, or as Python's `repr`.
#[derive(Default)]
struct Printer {
    json: bool,
    ascii: bool,
    sorted: bool,
    indent: Option<usize>,
    separators: Option<[String; 2]>,
    text: String,
}

impl Printer {
    fn print(mut self, value: &Value) -> Result<String> {
        self.value(value, 0)?;
        Ok(self.text)
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        let words = if self.json { ["null", "false", "true"] } else { ["None", "False", "True"] };
        match value.kind() {
            _ if depth > MAX_DEPTH => return Err(failure("a value is nested too deeply")),
            ValueKind::Undefined | ValueKind::None => self.text += words[0],
            ValueKind::Bool => self.text += words[1 + usize::from(value.is_true())],
            ValueKind::String => self.string(value.as_str().unwrap_or(""))?,
            ValueKind::Number if !value.is_integer() => self.float(value.clone().try_into()?)?,
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
                self.collection(value, depth)?
            }
            _ => write!(self.text, "{value}")?,
        }
        Ok(())
    }

    fn float(&mut self, number: f64) -> std::fmt::Result {
        let shortest = format!("{number:?}");
        match shortest.split_once('e').and_then(|(m, e)| Some((m, e.parse::<i32>().ok()?))) {
            Some((mantissa, exponent)) => write!(self.text, "{mantissa}e{exponent:+03}"),
            None => write!(self.text, "{shortest}"),
        }
    }

    fn string(&mut self, text: &str) -> std::fmt::Result {
        let double = self.json || (text.contains('\'') && !text.contains('"'));
        let quote = if double { '"' } else { '\'' };
        self.text.push(quote);
        for c in text.chars() {
            match c {
                '\n' => self.text += "\\n",
                '\r' => self.text += "\\r",
                '\t' => self.text += "\\t",
                '\x08' if self.json => self.text += "\\b",
                '\x0C' if self.json => self.text += "\\f",
                _ if c == quote || c == '\\' => self.text.extend(['\\', c]),
                _ if !self.json && c.is_control() => write!(self.text, "\\x{:02x}", u32::from(c))?,
                _ if c < ' ' || (self.ascii && c > '~') => {
                    for unit in c.encode_utf16(&mut [0; 2]) {
                        write!(self.text, "\\u{unit:04x}")?;
                    }
                }
                _ => self.text.push(c),
            }
        }
        self.text.write_char(quote)
    }

    fn collection(&mut self, value: &Value, depth: usize) -> Result<()> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Vec<_> = value.try_iter()?.collect();
        if is_map && self.sorted {
            items.sort();
        }
        self.text.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.text += self.separators.as_ref().map_or(", ", |pair| &pair[0]);
            }
            self.new_line(depth + 1);
            if is_map && self.json {
                self.string(&item.to_string())?;
            } else {
                self.value(item, depth + 1)?;
            }
            if is_map {
                self.text += self.separators.as_ref().map_or(": ", |pair| &pair[1]);
                self.value(&value.get_item(item)?, depth + 1)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth);
        }
        self.text.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(width) = self.indent {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(' ', width * depth));
        }
    }
}
