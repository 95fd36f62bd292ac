"""Drives toolsets as a model would, through a real runtime."""

import json
import logging

import pytest

from yada import Identity
from yada.testing import call

ANN = Identity("ann", "acme")


def levels_that_log(text, caplog):
    """Of Yada's own records, tracebacks included."""
    own = (each for each in caplog.records if each.name.startswith("yada"))
    return {each.levelname for each in own if text in logging.Formatter().format(each)}


class Driver:
    """Each run makes one call, and answers with its result."""

    def __init__(self):
        self.runtime = self.request = None

    async def script(self, request):
        self.request, last = request, request.messages[-1]
        if last.role == "tool":
            return last.text or "(nothing)"
        name, arguments = json.loads(last.text)
        return [call(name, **arguments)] if name else "Hello."

    async def ask(self, tool, who=ANN, /, **arguments):
        return await self.runtime.for_user(who).run(json.dumps([tool, arguments]))

    async def read(self, tool, who=ANN, /, **arguments):
        run = await self.ask(tool, who, **arguments)
        assert run.status == "completed", run
        return run.output

    async def approve(self, run, who=ANN):
        """The operation as it ends."""
        assert run.status == "waiting", run.output
        user = self.runtime.for_user(who)
        await user.approve(run.operations[0].id, digest=run.operations[0].digest)
        return (await user.wait(run.id)).operations[0]

    async def write(self, tool, who=ANN, /, **arguments):
        return await self.approve(await self.ask(tool, who, **arguments), who)

    async def offered(self, who=ANN):
        await self.ask(None, who)
        return {tool.name: tool for tool in self.request.tools}


@pytest.fixture
def drive(start):
    async def drive(*tools, **options):
        driver = Driver()
        driver.runtime = await start(driver.script, tools, **options)
        return driver

    return drive
