//! Grammars, on llguidance.

use std::sync::Arc;

use llguidance::ParserFactory;
use llguidance::api::{GrammarWithLexer, TopLevelGrammar};
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};

use crate::error::{Code, Error, Result, with_deep_stack};
use crate::schema::{self, Rigor};
use crate::tokenizer::Tokenizer;

/// Every step tokenizes all the text that is forced, and `a{100000000}` forces a lot.
const MAX_FORCED_BYTES: usize = 8192;

fn limit_forced(matcher: &mut llguidance::Matcher) -> std::result::Result<(), String> {
    if matcher.is_stopped() || matcher.compute_ff_bytes().len() <= MAX_FORCED_BYTES {
        return Ok(());
    }
    Err(format!("it dictates more than {MAX_FORCED_BYTES} bytes in a row"))
}

struct Tokens {
    trie: TokTrie,
    tokenizer: Arc<Tokenizer>,
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = self.tokenizer.encode(text, &[], 0, false).unwrap_or_default();
            let ids: Vec<_> = tokens.iter().map(|token| token.id).collect();
            // A normalizer may change the text, but forced tokens must spell it exactly.
            let spelled = ids.iter().flat_map(|&id| self.tokenizer.vocabulary.token(id));
            if spelled.eq(text.as_bytes()) {
                ids
            } else {
                self.trie.greedy_tokenize(text.as_bytes())
            }
        })
    }
}

pub struct Schema<'a> {
    pub source: &'a str,
    pub strict: bool,
}

/// The index of a vocabulary, which all its grammars share.
pub struct Compiler(ParserFactory);

impl Compiler {
    pub fn new(tokenizer: &Arc<Tokenizer>) -> Result<Self> {
        let unusable = |why: &str| {
            Error::new(Code::FailedPrecondition, format!("this model cannot be constrained: {why}"))
        };
        let vocabulary = &tokenizer.vocabulary;
        let end =
            tokenizer.end_ids.first().ok_or_else(|| unusable("it has no end-of-text token"))?;
        let words: Vec<_> = (0..vocabulary.size())
            .map(|id| match vocabulary.is_control[id as usize] {
                true => [&[TokTrie::SPECIAL_TOKEN_MARKER], vocabulary.token(id)].concat(),
                false => vocabulary.token(id).to_vec(),
            })
            .collect();
        let trie = TokTrie::from(&TokRxInfo::new(vocabulary.size(), *end), &words);
        let trie = trie.with_eos_tokens(&tokenizer.end_ids);
        let tokens: TokEnv = Arc::new(Tokens { trie, tokenizer: tokenizer.clone() });
        let mut factory =
            ParserFactory::new_simple(&tokens).map_err(|why| unusable(&why.to_string()))?;
        // Verbose errors would quote the output.
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    pub fn compile(&self, kind: i32, source: &str, schemas: &[Schema]) -> Result<Matcher> {
        let compiled = self.compile_with(kind, source, schemas, Rigor::Lenient);
        if compiled.is_ok() || schemas.iter().all(|schema| schema.strict) {
            return compiled;
        }
        self.compile_with(kind, source, schemas, Rigor::Shape)
    }

    /// `rigor` is that of the schemas that are not strict.
    fn compile_with(
        &self,
        kind: i32,
        source: &str,
        schemas: &[Schema],
        rigor: Rigor,
    ) -> Result<Matcher> {
        let name = ["JSON Schema", "regex", "grammar"][kind as usize];
        let invalid =
            |why: String| Error::invalid(format!("the {name} cannot be used: {}", reason(&why)));
        let mut grammars = match kind {
            0 => Vec::new(),
            _ if source.is_empty() => return Err(invalid("it is empty".into())),
            1 => vec![GrammarWithLexer::from_regex(source)],
            _ => vec![GrammarWithLexer::from_lark(source.to_owned())],
        };
        let bytes = source.len() + schemas.iter().map(|one| one.source.len()).sum::<usize>();
        with_deep_stack(bytes, || {
            for (index, one) in schemas.iter().enumerate() {
                let rigor = if one.strict { Rigor::Strict } else { rigor };
                grammars.push(GrammarWithLexer {
                    name: Some(format!("schema{index}")),
                    json_schema: Some(schema::prepare(one.source, rigor).map_err(invalid)?),
                    lark_grammar: None,
                });
            }
            let grammar = TopLevelGrammar { grammars, max_tokens: None };
            let parser =
                self.0.create_parser(grammar).map_err(|why| invalid(format!("{why:#}")))?;
            let mut inner = llguidance::Matcher::new(Ok(parser));
            limit_forced(&mut inner).map_err(invalid)?;
            // Finds a grammar that allows nothing, and warms the automaton that clones start from.
            inner.compute_mask_or_eos().map_err(|why| invalid(why.to_string()))?;
            Ok(Matcher { inner, tokens: Some(self.0.tok_env().clone()) })
        })
    }
}

/// Without the dump of the parser's state that llguidance appends.
fn reason(message: &str) -> &str {
    ["<state>", "<backtrace>", "<non-verbose"]
        .iter()
        .fold(message, |text, tail| text.split_once(tail).map_or(text, |(head, _)| head))
}

pub struct Matcher {
    inner: llguidance::Matcher,
    /// None after an error.
    tokens: Option<TokEnv>,
}

fn exhausted(why: impl ToString) -> Error {
    let why = why.to_string();
    let message = format!("the constraint cannot go on; simplify it: {}", reason(&why));
    Error::new(Code::ResourceExhausted, message)
}

impl Matcher {
    pub fn failed() -> Self {
        let inner = llguidance::Matcher::new(Err(std::fmt::Error.into()));
        Self { inner, tokens: None }
    }

    /// A plain clone would share its automaton, and so its limits and its failures.
    pub fn fork(&self) -> Self {
        Self { inner: self.inner.deep_clone(), tokens: self.tokens.clone() }
    }

    fn trie(&self) -> Result<&TokTrie> {
        let tokens = self.tokens.as_ref().map(|tokens| tokens.tok_trie());
        tokens
            .ok_or_else(|| Error::new(Code::FailedPrecondition, "the constraint has failed before"))
    }

    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        let words = self.trie()?.vocab_size().div_ceil(32);
        if mask.len() < words {
            return Err(Error::invalid(format!("the mask needs {words} words")));
        }
        let allowed = self.inner.compute_mask_or_eos().map_err(exhausted)?;
        mask[..words].copy_from_slice(&allowed.as_slice()[..words]);
        mask[words..].fill(0);
        Ok(())
    }

    pub fn consume(&mut self, id: u32) -> Result<()> {
        let trie = self.trie()?;
        let known = (id as usize) < trie.vocab_size();
        let allowed = if self.must_stop() {
            if trie.eos_tokens().contains(&id) {
                return Ok(());
            }
            false
        } else {
            known && self.inner.validate_tokens(&[id]).map_err(exhausted)? == 1
        };
        if !allowed {
            *self = Self::failed();
            return Err(Error::invalid(format!("the constraint does not allow token {id} here")));
        }
        self.inner.consume_token(id).map_err(exhausted)?;
        limit_forced(&mut self.inner).map_err(exhausted).inspect_err(|_| *self = Self::failed())
    }

    pub fn forced(&mut self) -> Result<Vec<u32>> {
        self.trie()?;
        let forced =
            if self.inner.is_stopped() { Vec::new() } else { self.inner.compute_ff_tokens() };
        self.inner.get_error().map_or(Ok(forced), |why| Err(exhausted(why)))
    }

    pub fn accepts(&mut self) -> bool {
        self.must_stop() || self.inner.is_accepting().unwrap_or(false)
    }

    pub fn must_stop(&self) -> bool {
        self.inner.is_stopped() && self.inner.stop_reason().is_ok()
    }
}
