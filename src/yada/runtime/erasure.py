"""Erases many conversations, a few in each transaction, so that runs go on meanwhile."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from yada.store import edits, oversight
from yada.store.store import Store

IDS_PER_READ = 5000
CONVERSATIONS_PER_BATCH = 50


@dataclass(slots=True)
class Erasure:
    erased: int = 0
    """Conversations."""
    spared: dict[str, str] = field(default_factory=dict)
    """Those left whole, each with its reason: `live_run` or `unresolved_operation`."""


async def batches(store: Store, only: oversight.Conditions) -> AsyncIterator[list[str]]:
    """The ids of the conversations that match."""
    after = ""
    while ids := list(await store.read(oversight.conversation_ids, only, after, IDS_PER_READ)):
        for start in range(0, len(ids), CONVERSATIONS_PER_BATCH):
            yield ids[start : start + CONVERSATIONS_PER_BATCH]
        after = ids[-1]


async def erase(store: Store, only: oversight.Conditions) -> Erasure:
    result = Erasure()
    async for ids in batches(store, only):
        for id, fate in (await store.write(edits.erase_conversations, ids, *only)).items():
            if fate == "erased":
                result.erased += 1
            else:
                result.spared[id] = fate
    await store.purge()
    return result
