//! Whisper's tokenizer from vocab.json and merges.txt, which many fine-tunes save alone.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::Result;
use crate::folder::{damaged, read, read_object};

/// The contents of the matching tokenizer.json. None if a file is missing or the model is not
/// Whisper: these files do not say how a text is split into words, and other models differ in that.
pub fn tokenizer_json(folder: &Path) -> Result<Option<String>> {
    let object = |name: &str| read_object(&folder.join(name));
    let is_whisper = object("config.json")?.get("model_type").is_some_and(|name| name == "whisper");
    if !is_whisper || !folder.join("vocab.json").exists() {
        return Ok(None);
    }
    let Some(merges) = read(&folder.join("merges.txt"))? else { return Ok(None) };
    let merges: Vec<_> =
        merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")).collect();

    let mut vocab = object("vocab.json")?;
    let added = added_tokens(folder)?;
    // The crate renumbers an added token unless the model has it too.
    vocab.extend(added.iter().map(|(id, content)| (content.clone(), json!(id))));
    let added = added.iter().map(|(id, content)| {
        json!({"id": id, "content": content, "special": false, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    });
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
    let whole = json!({"added_tokens": Value::from_iter(added),
                       "pre_tokenizer": bytes, "decoder": bytes,
                       "model": {"type": "BPE", "vocab": vocab, "merges": merges}});
    Ok(Some(whole.to_string()))
}

/// By id. Older checkpoints list them in added_tokens.json, and newer ones in tokenizer_config.json.
fn added_tokens(folder: &Path) -> Result<BTreeMap<u64, String>> {
    let mut tokens = BTreeMap::new();
    let path = folder.join("added_tokens.json");
    for (content, id) in read_object(&path)? {
        tokens.insert(id.as_u64().ok_or_else(|| damaged(&path, "a token has no id"))?, content);
    }
    let path = folder.join("tokenizer_config.json");
    let config = Value::Object(read_object(&path)?);
    for (id, token) in config["added_tokens_decoder"].as_object().into_iter().flatten() {
        let entry = id.parse().ok().zip(token["content"].as_str().map(str::to_owned));
        tokens.extend([entry.ok_or_else(|| damaged(&path, "a token has no id or content"))?]);
    }
    Ok(tokens)
}
