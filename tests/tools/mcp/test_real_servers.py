"""Published servers. Those from npm need `npm ci` in the `servers` folder."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import free_port, is_listening, missing, until
from tests.support.toolsets import ANN
from yada.tools import MCP

SERVERS = Path(__file__).parent / "servers"


def npm_program(name):
    program = SERVERS / "node_modules/.bin" / name
    return str(program) if program.exists() else missing(f"`npm ci` in {SERVERS}")


async def test_git(tmp_path, drive):
    if not find_spec("mcp_server_git"):
        missing("mcp-server-git")
    repo = str(tmp_path / "repo")

    def git(*arguments):
        return subprocess.check_output(["git", "-C", repo, *arguments], text=True)

    Path(repo).mkdir()
    git("init", "-q")
    git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-qm", "Start")
    Path(repo, "notes.txt").write_text("First note\n")
    toolset = MCP(
        command=[sys.executable, "-m", "mcp_server_git", "--repository", repo],
        name="repo",
        reads=["git_status"],
        previews={"git_commit": "git_diff_staged"},
        connect_seconds=90,
    )
    agent = await drive(toolset)
    assert "notes.txt" in await agent.read("repo__git_status", repo_path=repo)
    assert (await agent.write("repo__git_add", repo_path=repo, files=["notes.txt"])).status == "succeeded"
    run = await agent.ask("repo__git_commit", repo_path=repo, message="Add notes")
    assert "+First note" in run.operations[0].preview.summary and git("log", "--format=%s") == "Start\n"
    assert (await agent.approve(run)).status == "succeeded"
    assert git("log", "--format=%s") == "Add notes\nStart\n"


async def test_filesystem(tmp_path, drive):
    (folder := tmp_path / "files").mkdir()
    command = [npm_program("mcp-server-filesystem"), str(folder)]
    agent = await drive(MCP(command=command, name="files", trust_hints=True, connect_seconds=90))
    assert len(await agent.offered()) == 14
    run = await agent.ask("files__write_file", path=f"{folder}/a.txt", content="Grüße")
    assert list(folder.iterdir()) == [] and (await agent.approve(run)).status == "succeeded"
    assert json.loads(await agent.read("files__read_text_file", path=f"{folder}/a.txt")) == {"content": "Grüße"}
    assert "ENOENT" in await agent.read("files__read_text_file", path=f"{folder}/b.txt")


async def exercise_everything(agent):
    assert await agent.read("all__echo", message="hi") == "Echo: hi"
    assert "temperature" in json.loads(await agent.read("all__get-structured-content", location="Chicago"))
    assert "image/png is not shown" in await agent.read("all__get-tiny-image")
    listing = json.loads(await agent.read("all_list_resources"))
    assert listing["templates"] and "# " in await agent.read("all_read_resource", uri=listing["resources"][0]["uri"])
    assert (await agent.write("all__get-sum", a=1, b=2)).status == "succeeded"


EVERYTHING = {
    "name": "all",
    "reads": ["echo", "get-s*t", "get-tiny*", "trigger-*"],
    "resources": True,
    "connect_seconds": 90,
}


async def test_everything_over_stdio(drive):
    agent = await drive(MCP(command=[npm_program("mcp-server-everything"), "stdio"], **EVERYTHING))
    await exercise_everything(agent)
    run = await agent.ask("all__trigger-long-running-operation", duration=0.4, steps=2)
    assert "tool.progress" in [event.type async for event in agent.runtime.for_user(ANN).events(run.id)]


@pytest.fixture
def everything_over_http(tmp_path):
    """Starts it, or starts it again. It has no setting for its address, so a preloaded script keeps it on loopback."""
    port, processes = free_port(), []

    def is_ready():
        assert processes[-1].poll() is None
        return is_listening(port)

    def stop():
        for process in processes:
            process.kill()
            process.wait()

    def restart():
        stop()
        command = ["node", "-r", SERVERS / "loopback.cjs", npm_program("mcp-server-everything"), "streamableHttp"]
        processes.append(subprocess.Popen(command, env={"PATH": os.environ["PATH"], "PORT": str(port)}))
        until(is_ready)
        return f"http://127.0.0.1:{port}/mcp"

    yield restart
    stop()


async def test_everything_over_http_and_after_a_restart(everything_over_http, drive):
    agent = await drive(MCP(everything_over_http(), **EVERYTHING))
    await exercise_everything(agent)
    everything_over_http()
    assert await agent.read("all__echo", message="again") == "Echo: again"


@pytest.mark.parametrize("scenario", ["initialize", "tools_call", "sse-retry"])
def test_conformance(scenario):
    """The suite's other client scenarios are of elicitation and of OAuth sign-in, which Yada does not offer."""
    if not os.environ.get("YADA_CONFORMANCE_NODE"):  # on demand, since sse-retry asserts on timing
        pytest.skip("needs YADA_CONFORMANCE_NODE, the path of Node.js 22 or later")
    node, client = os.environ["YADA_CONFORMANCE_NODE"], f"{sys.executable} {SERVERS / 'conformance_client.py'}"
    command = [node, "-r", SERVERS / "loopback.cjs", npm_program("conformance"), "client", "--command", client]
    done = subprocess.run([*command, "--scenario", scenario, "--timeout", "90000"], capture_output=True, text=True)
    assert done.returncode == 0 and "0 failed" in done.stdout + done.stderr, done.stdout + done.stderr
