//! Encoding, in which control tokens come from the caller's ranges and never from the text.

use std::collections::HashSet;
use std::path::Path;

use tokenizers::normalizers::NormalizerWrapper;
use tokenizers::pre_tokenizers::PreTokenizerWrapper;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::{AddedToken, Model, OffsetType, PreTokenizer};

use crate::bpe_files;
use crate::error::{Code, Error, Result, guarded};
use crate::folder::{self, Settings};
use crate::vocabulary::{Range, Vocabulary, is_marker};

/// Where a run of text stands, which decides whether some tokenizers put a space before it.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    AfterControl,
    AfterText,
}

fn adapt_normalizer(step: &mut NormalizerWrapper) {
    match step {
        NormalizerWrapper::Prepend(prepend) => prepend.prepend.clear(),
        NormalizerWrapper::Sequence(steps) => {
            let adds_text =
                |step: &NormalizerWrapper| matches!(step, NormalizerWrapper::Prepend(_));
            let mut kept: Vec<_> =
                steps.as_ref().iter().filter(|one| !adds_text(one)).cloned().collect();
            kept.iter_mut().for_each(adapt_normalizer);
            *steps = tokenizers::normalizers::Sequence::new(kept);
        }
        _ => {}
    }
}

fn adapt_splitter(step: &mut PreTokenizerWrapper, place: Place) {
    match step {
        PreTokenizerWrapper::Metaspace(spaces)
            if place == Place::AfterText || spaces.get_prepend_scheme() == PrependScheme::First =>
        {
            spaces.set_prepend_scheme(PrependScheme::Never);
        }
        PreTokenizerWrapper::ByteLevel(bytes) if place == Place::AfterText => {
            bytes.add_prefix_space = false;
        }
        PreTokenizerWrapper::Sequence(steps) => {
            steps.as_mut().iter_mut().for_each(|one| adapt_splitter(one, place));
        }
        _ => {}
    }
}

/// Flags every control token as special, and keeps the crate from finding those in text.
fn reserve_controls(inner: &mut tokenizers::Tokenizer, settings: &Settings) {
    let named = settings.named_tokens.iter().map(|(_, spelling)| spelling);
    let declared: Vec<_> = named.chain(&settings.other_special_tokens).collect();
    let added = inner.get_added_tokens_decoder();
    let mut controls: Vec<_> = added
        .values()
        .filter(|one| !one.special && (is_marker(&one.content) || declared.contains(&&one.content)))
        .map(|one| one.clone().special(true))
        .collect();
    for spelling in declared {
        if inner.token_to_id(spelling).is_some_and(|id| !added.contains_key(&id)) {
            controls.push(AddedToken::from(spelling.clone(), true));
        }
    }
    if !controls.is_empty() {
        inner.add_special_tokens(&controls);
    }
    inner.set_encode_special_tokens(true);
}

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    normalizer_after_text: Option<NormalizerWrapper>,
    /// By `Place`.
    splitters: [Option<PreTokenizerWrapper>; 3],
    pub settings: Settings,
    pub vocabulary: Vocabulary,
    pub bos_id: Option<u32>,
    pub start_ids: Vec<u32>,
    pub end_ids: Vec<u32>,
}

impl Tokenizer {
    pub fn load(folder: &Path) -> Result<Self> {
        let mut path = folder.join("tokenizer.json");
        let json = if let Some(json) = folder::read(&path)? {
            json
        } else if let Some(json) = bpe_files::tokenizer_json(folder)? {
            path.set_file_name("vocab.json or merges.txt");
            json
        } else {
            let remedy = "use a model that has it, or a Whisper with vocab.json and merges.txt";
            let message = format!("{} is missing; {remedy}", path.display());
            return Err(Error::new(Code::NotFound, message));
        };
        let settings = Settings::read(folder)?;
        guarded(|| Self::parse(&json, settings)).map_err(|why| folder::damaged(&path, why.message))
    }

    fn parse(json: &str, settings: Settings) -> Result<Self> {
        let invalid = |why: tokenizers::Error| Error::invalid(why.to_string());
        let mut inner: tokenizers::Tokenizer = json.parse().map_err(invalid)?;
        inner.with_padding(None).with_truncation(None).map_err(invalid)?;
        reserve_controls(&mut inner, &settings);
        let vocabulary = Vocabulary::new(&inner)?;

        let named = |name| inner.token_to_id(settings.named_token(name)?);
        let bos_id = named("bos_token");
        let sample = inner.encode("a", true).map_err(invalid)?;
        let added = sample.get_special_tokens_mask().iter().take_while(|&&flag| flag == 1);
        let mut start_ids = sample.get_ids()[..added.count()].to_vec();
        match settings.add_bos_token {
            Some(true) if start_ids.is_empty() => start_ids.extend(bos_id),
            Some(false) => start_ids.retain(|&id| Some(id) != bos_id),
            _ => {}
        }
        // Some checkpoints list only the end of a document, though their answers end with a turn.
        let template = settings.chat_template.as_deref().unwrap_or("");
        let turn_ends = ["<end_of_turn>", "<|eot_id|>", "<|im_end|>", "<|end|>"]
            .into_iter()
            .filter(|token| template.contains(token))
            .filter_map(|token| inner.token_to_id(token));
        let usable = |ids: &mut dyn Iterator<Item = u32>| {
            let mut seen = HashSet::new();
            ids.filter(|&id| id < vocabulary.size() && seen.insert(id)).collect::<Vec<_>>()
        };
        // As in transformers, generation_config.json overrules the other files.
        let mut end_ids = usable(&mut settings.generation_end_ids.iter().copied());
        if end_ids.is_empty() {
            let listed = settings.model_end_ids.iter().copied();
            end_ids = usable(&mut listed.chain(named("eos_token")).chain(turn_ends));
        }

        let mut normalizer_after_text = inner.get_normalizer().cloned();
        normalizer_after_text.iter_mut().for_each(adapt_normalizer);
        let splitters = [Place::Start, Place::AfterControl, Place::AfterText].map(|place| {
            let mut splitter = inner.get_pre_tokenizer().cloned()?;
            if place != Place::Start {
                adapt_splitter(&mut splitter, place);
            }
            Some(splitter)
        });
        Ok(Self {
            inner,
            normalizer_after_text,
            splitters,
            settings,
            vocabulary,
            bos_id,
            start_ids,
            end_ids,
        })
    }

    pub fn find(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// With the tokens of the post-processor.
    pub fn encode_whole(&self, text: &str) -> Result<Vec<u32>> {
        match self.inner.encode_fast(text, true) {
            Ok(encoding) => Ok(encoding.get_ids().to_vec()),
            Err(why) => Err(Error::invalid(format!("cannot tokenize the text: {why}"))),
        }
    }

    /// The tokens of `text[from..]`, each with its end in `text`.
    pub fn encode(
        &self,
        text: &str,
        controls: &[Range],
        from: usize,
        at_start: bool,
    ) -> Result<Vec<Range>> {
        self.check(text, controls, from)?;
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let (before, after) =
            controls.split_at(controls.partition_point(|one| one.end as usize <= from));
        let mut previous = before.last().filter(|one| one.end as usize == from);
        let mut tokens = Vec::new();
        for next in after.iter().map(Some).chain([None]) {
            let mut begin = previous.map_or(from, |one| one.end as usize);
            let mut end = next.map_or(text.len(), |one| one.begin as usize);
            if previous.is_some_and(|one| added[&one.id].rstrip) {
                begin = end - text[begin..end].trim_start().len();
            }
            if next.is_some_and(|one| added[&one.id].lstrip) {
                end = begin + text[begin..end].trim_end().len();
            }
            let place = match previous {
                Some(_) => Place::AfterControl,
                None if at_start => Place::Start,
                None => Place::AfterText,
            };
            self.encode_run(&text[begin..end], begin, place, &mut tokens)
                .map_err(|why| Error::invalid(format!("cannot tokenize the text: {why}")))?;
            tokens.extend(next);
            previous = next;
        }
        Ok(tokens)
    }

    fn check(&self, text: &str, controls: &[Range], from: usize) -> Result<()> {
        let mut free = 0;
        for control in controls {
            let (begin, end) = (control.begin as usize, control.end as usize);
            let known = self.vocabulary.is_control.get(control.id as usize) == Some(&true);
            if !known || begin < free || text.get(begin..end).is_none_or(str::is_empty) {
                return Err(Error::invalid(
                    "the ranges of a prompt must be control tokens, in order",
                ));
            }
            if begin < from && from < end {
                return Err(Error::invalid(format!("offset {from} is inside a control token")));
            }
            free = end;
        }
        if !text.is_char_boundary(from) {
            return Err(Error::invalid(format!("offset {from} is not the start of a character")));
        }
        Ok(())
    }

    fn encode_run(
        &self,
        run: &str,
        offset: usize,
        place: Place,
        tokens: &mut Vec<Range>,
    ) -> tokenizers::Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        let normalizer = match place {
            Place::AfterText => self.normalizer_after_text.as_ref(),
            _ => self.inner.get_normalizer(),
        };
        let mut words = self.inner.get_added_vocabulary().extract_and_normalize(normalizer, run);
        if let Some(splitter) = &self.splitters[place as usize] {
            splitter.pre_tokenize(&mut words)?;
        }
        words.tokenize(|word| self.inner.get_model().tokenize(word.get()))?;
        let encoding = words.into_encoding(None, 0, OffsetType::Byte)?;

        let first = tokens.len();
        let mut reached = 0;
        for (&id, &(begin, end)) in encoding.get_ids().iter().zip(encoding.get_offsets()) {
            reached = end.max(reached);
            let token = |id| Range::new(0, offset + reached, id);
            if self.vocabulary.is_control[id as usize] {
                // The model's own merges can build a control token. Its bytes say the same as text.
                let bytes = run.as_bytes()[begin..end].iter();
                tokens
                    .extend(bytes.filter_map(|&byte| self.vocabulary.byte_token(byte)).map(token));
            } else {
                tokens.push(token(id));
            }
        }
        // Characters that the vocabulary lacks are dropped, and go with the last tokens.
        let last = (offset + reached) as u32;
        for token in tokens[first..].iter_mut().rev().take_while(|token| token.end == last) {
            token.end = (offset + run.len()) as u32;
        }
        Ok(())
    }
}
