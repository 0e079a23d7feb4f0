"""A language model."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from parley import _native
from parley._answers import Answer, AnswerStream, answer_of
from parley._content import media_file, parts_of
from parley._model import Model
from parley._options import ChatOptions, EngineOptions, SessionOptions, Source, plain
from parley._progress import ProgressOption
from parley._session import Session
from parley._waiting import wait, wait_async

if TYPE_CHECKING:
    from typing_extensions import Unpack

Objects = Sequence[Mapping[str, Any]]


class Engine(Model[_native.Engine]):
    """A language model, by its name or folder. A name is downloaded on first use. Thread-safe."""

    def __init__(
        self,
        model: Source = _native.DEFAULT_LANGUAGE_MODEL,
        *,
        progress: ProgressOption = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        self._load(model, _native.Engine.load(os.fsencode(model), plain(options)), progress)

    @classmethod
    async def load_async(
        cls,
        model: Source = _native.DEFAULT_LANGUAGE_MODEL,
        *,
        progress: ProgressOption = None,
        **options: Unpack[EngineOptions],
    ) -> Engine:
        task = _native.Engine.load(os.fsencode(model), plain(options))
        return await cls._load_async(model, task, progress)

    @property
    def context_length(self) -> int:
        return self._native.context_length()

    def tokenize(self, text: str) -> list[int]:
        return list(wait(self._native.tokenize(text)))

    def session(
        self,
        system: str | None = None,
        *,
        messages: Objects = (),
        **options: Unpack[SessionOptions],
    ) -> Session:
        """`messages` is the conversation so far, each with a "role" and a "content"."""
        turns = [("system", parts_of(system))] if system else []
        turns += [(message["role"], parts_of(message["content"])) for message in messages]
        return Session(self._native.open_session(turns, options))

    @overload
    def chat(
        self,
        messages: Objects,
        *,
        tools: Objects = (),
        stream: Literal[False] = False,
        **options: Unpack[ChatOptions],
    ) -> Answer: ...

    @overload
    def chat(
        self,
        messages: Objects,
        *,
        tools: Objects = (),
        stream: Literal[True],
        **options: Unpack[ChatOptions],
    ) -> AnswerStream: ...

    def chat(
        self,
        messages: Objects,
        *,
        tools: Objects = (),
        stream: bool = False,
        **options: Unpack[ChatOptions],
    ) -> Answer | AnswerStream:
        """Answers a whole conversation. Messages and tools are those of OpenAI's chat API.

        But a picture is an Image and a clip an Audio, in place of a part with a URL or base64.
        """
        task = self._chat(messages, tools, stream, options)
        return AnswerStream(task) if stream else answer_of(wait(task))

    async def chat_async(
        self, messages: Objects, *, tools: Objects = (), **options: Unpack[ChatOptions]
    ) -> Answer:
        return answer_of(await wait_async(self._chat(messages, tools, False, options)))

    def _chat(
        self, messages: Objects, tools: Objects, stream: bool, options: Mapping[str, object]
    ) -> _native.Task:
        files: dict[str, list[bytes]] = {"image": [], "audio": []}

        def part(given: Any) -> object:
            if media := media_file(given):
                files[media[0]].append(media[1])
                return {"type": media[0]}
            if isinstance(given, str):
                return {"type": "text", "text": given}
            if isinstance(given, Mapping) and given.get("type") == "text":
                return given
            raise TypeError("a part of a message must be text, a parley.Image or a parley.Audio")

        def turn(message: Any) -> object:
            if not isinstance(message, Mapping):
                raise TypeError(
                    'messages must be a list, such as [{"role": "user", "content": "Hi"}]'
                )
            role, content = message.get("role"), message.get("content") or []
            parts = list(map(part, content if isinstance(content, list | tuple) else [content]))
            return {**message, "role": "system" if role == "developer" else role, "content": parts}

        chat = json.dumps(list(map(turn, messages)), ensure_ascii=False)
        listed = json.dumps(tools or [], ensure_ascii=False)
        return self._native.chat(
            chat, files["image"], files["audio"], listed, stream, plain(options)
        )
