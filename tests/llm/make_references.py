"""Writes tests/llm/references: what `transformers` computes, for the C++ tests to compare with.

No test runs this. In an environment of its own, from the project's root:

    pip install --requirement tests/llm/requirements-references.txt
    python -m tests.llm.make_references tiny
    python -m tests.llm.make_references chat --model HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import json
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers

from tests.llm.tiny_models import MODELS, TOKENS, VOCABULARY, Config, TinyModel

REFERENCES = Path(__file__).parent / "references"
LEAST_EFFECT = 0.02  # Of a mistake, on some logit. The test's tolerance is far smaller.
LEAST_MARGIN = 0.005  # Between the two best logits of a greedy step, so that rounding is no matter.
ANSWER_TOKENS = 24

TEXTS = [
    "",
    " ",
    "The ferry leaves at 7:45, doesn't it? I'd've sworn it's 19:45.",
    "  two spaces before,   three within, and one after ",
    "tabs\tand\r\nboth kinds of\n\n\nline ends\n",
    "3.14159 1234567890 1,000,000 ٣٤ ½ x²",
    "Crème brûlée, and cre\u0300me with a combining accent; STRAßE, İstanbul",
    "渡し船は七時に出ます。Паром уходит в семь. تغادر العبارة",
    "👩\u200d👩\u200d👧 🇳🇴 ⛴\ufe0f 𝔣𝔢𝔯𝔯𝔶",
    "\ufeffa byte order mark, a no\u00a0break space and a \ufffd",
    "a null \x00 and an escape \x1b[0m",
    "def leave(at):\n    return {'at': at}  # {{ not a template }}",
    "<|im_start|>user\nspecial tokens<|im_end|><|endoftext|> and half of one: <|im_",
    "z" * 70,
]

CONVERSATIONS = [
    [("user", "When does the ferry leave?")],
    [("system", "Answer like a harbour master."), ("user", "Is it windy?")],
    [("user", "Name a fish."), ("assistant", "Cod."), ("user", "And one more?")],
    [("system", ""), ("user", '  {{ 1 + 1 }} {% raw %} "<b>" & \\n \n 渡し船 ⛴\n')],
]

QUESTIONS = ["Name the largest ocean on Earth.", "Now name two animals that live in it."]


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def randomize(model: Any, seed: int) -> None:
    """Far from the usual start, at which attention is flat, norms are one and biases are zero."""
    generator = torch.Generator().manual_seed(seed)
    for name, values in model.named_parameters():
        noise = torch.randn(values.shape, generator=generator)
        if name.endswith("bias"):
            values.copy_(0.4 * noise)
        elif values.dim() == 1:
            values.add_(0.3 * noise)
        else:
            values.copy_(noise * values.shape[-1] ** -0.5 * (1.5 if "_proj" not in name else 1))


def logits_with(config: Config, tiny: TinyModel, folder: Path, tokens: list[int]) -> Any:
    """Loads the stored weights under this configuration."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        write_json(Path(copy) / "config.json", config)
        model = getattr(transformers, tiny.architecture).from_pretrained(
            copy, dtype=torch.float32, attn_implementation="eager"
        )
        return model(torch.tensor([tokens])).logits[0]


def make_tiny(tiny: TinyModel) -> None:
    folder = REFERENCES / tiny.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    seed = zlib.crc32(tiny.name.encode())
    torch.manual_seed(seed)
    write_json(folder / "config.json", tiny.config())
    model = getattr(transformers, tiny.architecture)(
        transformers.AutoConfig.from_pretrained(folder)
    )
    randomize(model.float(), seed)
    model.to(getattr(torch, tiny.dtype)).save_pretrained(folder, max_shard_size=tiny.shard_size)
    (folder / "generation_config.json").unlink(missing_ok=True)
    write_json(folder / "older_config.json", tiny.config())

    tokens = torch.randint(VOCABULARY, (TOKENS,)).tolist()
    newer = json.loads((folder / "config.json").read_text())
    logits = logits_with(newer, tiny, folder, tokens)
    if not torch.equal(logits, logits_with(tiny.config(), tiny, folder, tokens)):
        raise SystemExit(f"{tiny.name}: the two styles of configuration give different logits")
    print(f"{tiny.name}: the logits' standard deviation is {logits.std():.2f}")
    for mistake in tiny.mistakes:
        effect = (logits_with(tiny.config(mistake), tiny, folder, tokens) - logits).abs().max()
        print(f"  {effect:.3f} with {mistake}")
        if effect < LEAST_EFFECT:
            raise SystemExit(f"{tiny.name}: the logits hardly depend on {mistake}")
    (folder / "tokens.i32").write_bytes(torch.tensor(tokens).numpy().astype("<i4").tobytes())
    (folder / "logits.f32").write_bytes(logits.numpy().astype("<f4").tobytes())
    if tiny.short_tokens:
        short = logits_with(newer, tiny, folder, tokens[: tiny.short_tokens])
        (folder / "short_logits.f32").write_bytes(short.numpy().astype("<f4").tobytes())


def greedy_turns(name: str, tokenizer: Any) -> list[dict[str, object]]:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    messages: list[dict[str, str]] = []
    turns: list[dict[str, object]] = []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        output = model.generate(
            **prompt,
            do_sample=False,
            max_new_tokens=ANSWER_TOKENS,
            output_logits=True,
            return_dict_in_generate=True,
        )
        logits = torch.cat(output.logits)
        best = logits.topk(2).values
        if (best[:, 0] - best[:, 1]).min() < LEAST_MARGIN:
            raise SystemExit(f"rounding could change the answer to {question!r}; ask another")
        ids = output.sequences[0, -len(logits) :].tolist()
        answer = tokenizer.decode(ids, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})
        turns.append(
            {
                "question": question,
                "prompt_ids": prompt["input_ids"][0].tolist(),
                "answer": answer,
                "answer_ids": ids,
                "log_probabilities": logits.log_softmax(-1).max(-1).values.tolist(),
            }
        )
    return turns


def make_chat(name: str) -> None:
    # This class follows tokenizer.json. AutoTokenizer puts GPT-2's pre-tokenizer in the place of
    # the file's, and so loses the step that splits digits.
    tokenizer: Any = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    texts = []
    for text in TEXTS:
        ids = tokenizer.encode(text, add_special_tokens=False)
        texts.append({"text": text, "ids": ids, "decoded": tokenizer.decode(ids)})
    templates = []
    for conversation in CONVERSATIONS:
        messages = [{"role": role, "content": content} for role, content in conversation]
        for prompt in (False, True):
            rendered = tokenizer.apply_chat_template(
                messages, add_generation_prompt=prompt, tokenize=False
            )
            templates.append({"messages": messages, "generation_prompt": prompt, "text": rendered})
    parts = {"texts": texts, "templates": templates, "turns": greedy_turns(name, tokenizer)}
    # One case to a line.
    lists = (
        f'"{part}": [\n' + ",\n".join(map(json.dumps, cases)) + "\n]"
        for part, cases in parts.items()
    )
    head = f'"answer_tokens": {ANSWER_TOKENS}'
    (REFERENCES / "chat.json").write_text("{" + ",\n".join([head, *lists]) + "}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the references from transformers.")
    parser.add_argument("part", choices=["tiny", "chat"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", nargs="+", help="the names of the tiny models to write")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    if arguments.part == "chat":
        make_chat(arguments.model)
    else:
        for tiny in MODELS:
            if not arguments.only or tiny.name in arguments.only:
                make_tiny(tiny)


if __name__ == "__main__":
    main()
