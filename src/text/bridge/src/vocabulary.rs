//! What each token stands for.

use std::collections::HashMap;

use tokenizers::decoders::DecoderWrapper;

use crate::error::{Error, Result};

const MAX_TOKENS: u32 = 1 << 22;

/// Bytes [begin, end) of a text, and their token.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Range {
    pub begin: u32,
    pub end: u32,
    pub id: u32,
}

impl Range {
    pub fn new(begin: usize, end: usize, id: u32) -> Self {
        let (begin, end) = (begin as u32, end as u32);
        Self { begin, end, id }
    }
}

/// Whether an added token marks a role or a turn, even if it is not flagged as special.
pub fn is_marker(token: &str) -> bool {
    const NAMED: [&str; 4] =
        ["<start_of_turn>", "<end_of_turn>", "<tool_response>", "</tool_response>"];
    const BRACKETS: [(&str, &str); 2] = [("<|", "|>"), ("<｜", "｜>")];
    const INSTRUCTIONS: [&str; 4] = ["[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"];
    let bracketed =
        |(open, close): &(&str, &str)| token.starts_with(open) && token.ends_with(close);
    NAMED.contains(&token) || INSTRUCTIONS.contains(&token) || BRACKETS.iter().any(bracketed)
}

fn is_byte_level(decoder: &DecoderWrapper) -> bool {
    match decoder {
        DecoderWrapper::ByteLevel(_) => true,
        DecoderWrapper::Sequence(steps) => steps.get_decoders().iter().any(is_byte_level),
        _ => false,
    }
}

/// Byte-level BPE spells a visible byte as itself, and the others as the characters from U+0100 on.
fn byte_alphabet() -> HashMap<u32, u8> {
    let visible = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
    let (shown, hidden): (Vec<u8>, Vec<u8>) = (0..=255).partition(visible);
    let shown = shown.into_iter().map(|byte| (byte.into(), byte));
    shown.chain((0x100..).zip(hidden)).collect()
}

fn sentence_piece_bytes(token: &str) -> Vec<u8> {
    let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    match digits.filter(|hex| hex.len() == 2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
        Some(byte) => vec![byte],
        None => token.replace('▁', " ").into_bytes(),
    }
}

pub struct Vocabulary {
    pub bytes: Vec<u8>,
    pub offsets: Vec<u32>,
    pub is_control: Vec<bool>,
    controls: HashMap<Vec<u8>, u32>,
    /// The longest first.
    control_lengths: Vec<usize>,
    starts_control: [bool; 256],
    byte_tokens: [Option<u32>; 256],
}

impl Vocabulary {
    pub fn new(tokenizer: &tokenizers::Tokenizer) -> Result<Self> {
        let tokens = tokenizer.get_vocab(true);
        let size = match tokens.values().max() {
            Some(&last) if last < MAX_TOKENS => last as usize + 1,
            _ => return Err(Error::invalid(format!("it must have 1 to {MAX_TOKENS} tokens"))),
        };
        let added = tokenizer.get_added_tokens_decoder();
        let alphabet = tokenizer.get_decoder().is_some_and(is_byte_level).then(byte_alphabet);
        let mut spellings = vec![""; size];
        for (token, &id) in &tokens {
            spellings[id as usize] = token;
        }
        let mut all = Self {
            bytes: Vec::new(),
            offsets: vec![0],
            is_control: Vec::new(),
            controls: HashMap::new(),
            control_lengths: Vec::new(),
            starts_control: [false; 256],
            byte_tokens: [None; 256],
        };
        for (id, token) in (0..).zip(spellings) {
            let control = !token.is_empty() && added.get(&id).is_some_and(|one| one.special);
            let bytes = match &alphabet {
                _ if control => None,
                Some(_) if added.contains_key(&id) => None,
                Some(alphabet) => token.chars().map(|c| alphabet.get(&c.into()).copied()).collect(),
                None => Some(sentence_piece_bytes(token)),
            };
            all.push(id, bytes.as_deref().unwrap_or(token.as_bytes()), control);
        }
        all.control_lengths.sort_unstable_by(|a, b| b.cmp(a));
        all.control_lengths.dedup();
        Ok(all)
    }

    fn push(&mut self, id: u32, bytes: &[u8], control: bool) {
        if control {
            self.controls.insert(bytes.to_vec(), id);
            self.control_lengths.push(bytes.len());
            self.starts_control[usize::from(bytes[0])] = true;
        } else if let [byte] = bytes {
            self.byte_tokens[usize::from(*byte)] = Some(id);
        }
        self.bytes.extend_from_slice(bytes);
        self.offsets.push(self.bytes.len() as u32);
        self.is_control.push(control);
    }

    pub fn size(&self) -> u32 {
        self.is_control.len() as u32
    }

    pub fn token(&self, id: u32) -> &[u8] {
        let id = id as usize;
        &self.bytes[self.offsets[id] as usize..self.offsets[id + 1] as usize]
    }

    pub fn byte_token(&self, byte: u8) -> Option<u32> {
        self.byte_tokens[usize::from(byte)]
    }

    /// The longest control token whose spelling starts at that offset.
    pub fn control_at(&self, text: &str, at: usize) -> Option<Range> {
        let rest = &text.as_bytes()[at..];
        if !self.starts_control[usize::from(*rest.first()?)] {
            return None;
        }
        self.control_lengths.iter().find_map(|&length| {
            let id = self.controls.get(rest.get(..length)?)?;
            Some(Range::new(at, at + length, *id))
        })
    }

    pub fn find_controls(&self, text: &str) -> Vec<Range> {
        let mut found = Vec::new();
        let mut at = 0;
        while at < text.len() {
            let control = self.control_at(text, at);
            at = control.map_or(at + 1, |range| range.end as usize);
            found.extend(control);
        }
        found
    }
}
