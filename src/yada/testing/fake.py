"""A scripted model."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence

from yada.core.messages import Call, Reply, Request, Usage
from yada.core.text import to_json
from yada.providers.base import OnText, Provider, ProviderError

ScriptedReply = str | Call | Sequence[Call] | Reply
Script = Sequence[ScriptedReply] | Callable[[Request], ScriptedReply | Awaitable[ScriptedReply]]


def call(name: str, /, **arguments: object) -> Call:
    """A tool call for a script."""
    return Call(name, to_json(arguments))


class Fake(Provider):
    """Plays a list of turns, picked by the run's round, or a function of the request.

    A turn is a text or a list of calls. With `word_seconds`, text streams a word at a time.
    """

    name, model = "fake", "scripted"

    def __init__(self, script: Script, *, word_seconds: float = 0) -> None:
        self._script, self._word_seconds = [script] if isinstance(script, str) else script, word_seconds

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        turn = self._turn(request)
        reply = _reply_of(await turn if inspect.isawaitable(turn) else turn)
        if self._word_seconds:
            for word in re.findall(r"\s*\S+|\s+", reply.text):
                on_text(word)
                await asyncio.sleep(self._word_seconds)
        else:
            on_text(reply.text)
        return reply

    async def cost(self, usage: Usage) -> float | None:
        return 0  # unless the script says otherwise

    def _turn(self, request: Request) -> ScriptedReply | Awaitable[ScriptedReply]:
        if callable(self._script):
            return self._script(request)
        if request.round >= len(self._script):
            raise ProviderError("bad_request", f"the script has no turn for round {request.round + 1}; add one")
        return self._script[request.round]


def _reply_of(turn: ScriptedReply) -> Reply:
    if isinstance(turn, Reply):
        return turn
    text, calls = (turn, ()) if isinstance(turn, str) else ("", [turn] if isinstance(turn, Call) else turn)
    # Rough counts, so that token limits and budgets can be tried without a model.
    written = len(text) + sum(len(each.name) + len(each.arguments) for each in calls)
    return Reply(text, calls, Usage(output_tokens=written // 4 + 1))
