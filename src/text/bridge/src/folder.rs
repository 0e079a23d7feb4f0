//! The settings that lie beside tokenizer.json.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use serde_json::{Map, Value};

use crate::error::{Code, Error, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    let path = path.display();
    Error::invalid(format!("{path} is damaged; download it again: {why}"))
}

/// None if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let unreadable = |why| {
        let message = format!("cannot read {}: {why}", path.display());
        Error::new(Code::FailedPrecondition, message)
    };
    match path.metadata() {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(None),
        Err(why) => return Err(unreadable(why)),
        Ok(file) if !file.is_file() => return Err(damaged(path, "it is not a file")),
        Ok(file) if file.len() > MAX_FILE_BYTES => return Err(damaged(path, "it is over 256 MiB")),
        Ok(_) => {}
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    let text = String::from_utf8(bytes).map_err(|why| damaged(path, why))?;
    Ok(Some(match text.strip_prefix('\u{FEFF}') {
        Some(rest) => rest.to_owned(),
        None => text,
    }))
}

/// Empty if there is no such file.
pub fn read_object(path: &Path) -> Result<Map<String, Value>> {
    match read(path)?.map(|text| serde_json::from_str(&text)) {
        None => Ok(Map::new()),
        Some(Ok(Value::Object(object))) => Ok(object),
        Some(Ok(_)) => Err(damaged(path, "it is not a JSON object")),
        Some(Err(why)) => Err(damaged(path, why)),
    }
}

fn spelling(token: &Value) -> Option<String> {
    let text = token.as_str().or_else(|| token["content"].as_str())?;
    Some(text.to_owned())
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), |all| all)
}

/// A template, or the default among several named ones.
fn template(value: &Value) -> Option<String> {
    let default = elements(value).iter().find(|one| one["name"] == "default");
    let source = default.map_or(value, |one| &one["template"]);
    source.as_str().map(str::to_owned)
}

fn end_ids(config: &Value) -> impl Iterator<Item = u32> + '_ {
    elements(&config["eos_token_id"]).iter().filter_map(|id| id.as_u64()?.try_into().ok())
}

pub struct Settings {
    /// Such as `bos_token` and its spelling.
    pub named_tokens: Vec<(String, String)>,
    pub other_special_tokens: Vec<String>,
    pub add_bos_token: Option<bool>,
    /// The end tokens of generation_config.json.
    pub generation_end_ids: Vec<u32>,
    /// Those of config.json.
    pub model_end_ids: Vec<u32>,
    pub chat_template: Option<String>,
    generation: Value,
}

impl Settings {
    pub fn read(folder: &Path) -> Result<Self> {
        let object = |name: &str| read_object(&folder.join(name));
        let mut tokens = object("special_tokens_map.json")?;
        let overrides = object("tokenizer_config.json")?;
        tokens.extend(overrides.into_iter().filter(|(_, value)| !value.is_null()));
        let named_tokens = tokens
            .iter()
            .filter(|(name, _)| name.ends_with("_token"))
            .filter_map(|(name, token)| Some((name.clone(), spelling(token)?)))
            .collect();
        let tokens = Value::Object(tokens);
        let generation = Value::Object(object("generation_config.json")?);
        let model = Value::Object(object("config.json")?);
        let processor = Value::Object(object("chat_template.json")?);
        let others = elements(&tokens["additional_special_tokens"]);
        Ok(Self {
            named_tokens,
            other_special_tokens: others.iter().filter_map(spelling).collect(),
            add_bos_token: tokens["add_bos_token"].as_bool(),
            generation_end_ids: end_ids(&generation).collect(),
            model_end_ids: end_ids(&model).chain(end_ids(&model["text_config"])).collect(),
            chat_template: read(&folder.join("chat_template.jinja"))?
                .or_else(|| template(&tokens["chat_template"]))
                .or_else(|| template(&processor["chat_template"])),
            generation,
        })
    }

    pub fn named_token(&self, name: &str) -> Option<&str> {
        let found = self.named_tokens.iter().find(|(key, _)| key == name);
        found.map(|(_, spelling)| spelling.as_str())
    }

    /// NaN if it is not set.
    pub fn sampler(&self, name: &str) -> f64 {
        let value = &self.generation[name];
        let number = value.as_f64().or(value.as_bool().map(f64::from));
        number.unwrap_or(f64::NAN)
    }
}
