"""Whether `boost` recovers rare words, on speakers that its weight was not chosen on."""

import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bench import corpus
from bench.corpus import Clip
from bench.process import BenchError
from bench.report import Findings, table, verdict
from bench.server import Server, serve
from bench.settings import Settings
from bench.word_errors import WordErrors, count_errors
from tests.models.language_model import LanguageModel, read_words

_COMMON_WORDS = 5000
_DISTRACTORS = 100
_WEIGHTS = (1, 2, 3, 4, 5, 6, 8)


@dataclass(frozen=True)
class WordLists:
    """By the utterance's name."""

    spoken: Mapping[str, Sequence[str]]
    distractors: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Outcome:
    weight: float
    missed: int
    listed: int
    with_lists: WordErrors
    with_distractors: WordErrors


def split_by_speaker(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Speakers, in the order of their names, go to the two halves in turn."""
    speaker = {clip: clip.name.partition("-")[0] for clip in clips}
    first = set(sorted(set(speaker.values()))[::2])
    return [c for c in clips if speaker[c] in first], [c for c in clips if speaker[c] not in first]


def rare_words(model: Path) -> set[str]:
    grammar = LanguageModel.read(model / "graph/Gr.fst")
    rare = grammar.arcs[grammar.root].keys() - grammar.commonest_words(_COMMON_WORDS)
    return {word for word, label in read_words(model / "graph/Gr.fst").items() if label in rare}


def make_lists(clips: Sequence[Clip], rare: Collection[str]) -> WordLists:
    spoken = {clip.name: [w for w in clip.text.lower().split() if w in rare] for clip in clips}
    pool = {word for words in spoken.values() for word in words}
    distractors = {}
    for name, words in spoken.items():
        others = sorted(pool.difference(words))
        distractors[name] = random.Random(name).sample(others, min(_DISTRACTORS, len(others)))
    return WordLists(spoken, distractors)


def count_missed(spoken: Mapping[str, Sequence[str]], texts: Mapping[str, str]) -> int:
    return sum(
        (Counter(words) - Counter(texts[name].lower().split())).total()
        for name, words in spoken.items()
    )


def _try_weight(server: Server, clips: Sequence[Clip], lists: WordLists, weight: float) -> Outcome:
    def transcribe(*kinds: Mapping[str, Sequence[str]]) -> dict[str, str]:
        boosts = {c.name: {word: weight for kind in kinds for word in kind[c.name]} for c in clips}
        return server.transcribe(clips, boosts)

    boosted = transcribe(lists.spoken, lists.distractors) if weight else transcribe()
    distracted = transcribe(lists.distractors) if weight else boosted
    references = {clip.name: clip.text for clip in clips}
    return Outcome(
        weight,
        count_missed(lists.spoken, boosted),
        sum(map(len, lists.spoken.values())),
        count_errors(references, boosted),
        count_errors(references, distracted),
    )


def _cells(outcome: Outcome) -> dict[str, str]:
    def rate(scored: WordErrors) -> str:
        return f"{scored.percent:.2f} ({scored.errors}/{scored.words})"

    return {
        "Weight": f"{outcome.weight:g}" if outcome.weight else "No boost",
        "Listed words missed": f"{outcome.missed} of {outcome.listed}",
        "WER, %": rate(outcome.with_lists),
        "WER with distractors alone, %": rate(outcome.with_distractors),
    }


def measure_boost(settings: Settings, scratch: Path) -> Findings:
    clips = corpus.prepare(settings.data / "librispeech", scratch, settings.first)
    tuning, held_out = split_by_speaker(clips)
    if not held_out:
        raise BenchError("the utterances have one speaker only; raise --first")
    rare = rare_words(settings.model)
    with serve(settings, scratch) as server:
        lists = make_lists(tuning, rare)
        sweep = [_try_weight(server, tuning, lists, weight) for weight in (0, *_WEIGHTS)]
        chosen = min(sweep[1:], key=lambda o: o.with_lists.errors + o.with_distractors.errors)
        lists = make_lists(held_out, rare)
        plain, boosted = (_try_weight(server, held_out, lists, w) for w in (0, chosen.weight))
    met = boosted.missed < plain.missed and boosted.with_lists.errors <= plain.with_lists.errors
    blocks = [
        f"The weight is chosen on {len(tuning)} utterances:",
        table(list(map(_cells, sweep))),
        f"The other speakers' {len(held_out)} utterances, at the chosen weight:",
        table([_cells(plain), _cells(boosted)]),
        f"Target, fewer listed words missed and no higher WER: {verdict(met)}.",
    ]
    figures = {
        "sweep": list(map(asdict, sweep)),
        "weight": chosen.weight,
        "held_out": [asdict(plain), asdict(boosted)],
    }
    return Findings("Boosted words", blocks, figures)
