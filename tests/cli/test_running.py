"""`yada chat`, `serve` and `worker`, as processes."""

import socket
import subprocess
import sys

import httpx2
import pytest

from tests.support import free_port, is_listening, until
from yada import Agent, Identity, Runtime
from yada.testing import Fake

APP = """
import os, pathlib, time
from yada import Agent, Change, Identity, Preview, Runtime, write
from yada.service import create_app
from yada.testing import Fake, call

@write
def note(text: str) -> None:
    with open("notes", "a") as notes:
        print(text, file=notes)
    while pathlib.Path("hold").exists():
        time.sleep(0.02)

note.preview(lambda text: Preview("Add a [red]note", changes=[Change("Note", None, text)], irreversible=True))
model = Fake([[call("note", text="a\\u202eb")], "All \\x1b[2Jdone."], word_seconds=float(os.getenv("PAUSE", 0.01)))
runtime = Runtime(Agent(model, tools=[note]), lease_seconds=600)
app = create_app(runtime, authenticate=lambda request: Identity("ann"))
"""
YADA = [sys.executable, "-m", "yada"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_chat_shows_the_card_and_asks(folder):
    shown = subprocess.check_output([*YADA, "chat"], input="one\nmaybe\nn\ntwo\ny\nthree\n", text=True)
    assert (folder / "notes").read_text() == "a\u202eb\n"
    for expected in ('Note: null -> "a\\u202eb"', "cannot be undone", "note: denied", "Add a [red]note: succeeded"):
        assert expected in shown
    assert "All \\u001b[2Jdone." in shown


def test_chat_leaves_other_users_runs_alone(folder):
    api = Runtime(Agent(Fake([])), worker=False)
    with api.sync as blocking:
        others = [blocking.for_user(who) for who in (Identity("ann"), Identity("developer", "acme"))]
        runs = [each.submit("hi") for each in others]
        own = (me := blocking.for_user(Identity("developer"))).submit("hi")
        with subprocess.Popen([*YADA, "chat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
            assert me.wait(own.id).status == "waiting"
        assert [each.get(run.id).status for each, run in zip(others, runs, strict=True)] == ["queued"] * 2


def test_an_api_node_and_a_worker_that_finishes_its_write_on_sigterm(folder, monkeypatch):
    monkeypatch.setenv("PAUSE", "600")  # or a worker that is slow to hear the signal would finish the run
    port = free_port()
    http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60)
    (folder / "hold").touch()
    server = subprocess.Popen([*YADA, "serve", "--no-worker", "--port", str(port)], stdout=subprocess.PIPE, text=True)
    worker = subprocess.Popen([*YADA, "worker", "app:runtime"])
    try:
        until(lambda: is_listening(port) or server.poll() is not None, 120)
        path = f"/v1/runs/{http.post('/v1/runs', json={'input': 'note'}).json()['id']}"
        (operation,) = http.get(f"{path}?wait=50").json()["operations"]
        http.post(f"/v1/operations/{operation['id']}/approve", json={"digest": operation["digest"]})
        until((folder / "notes").exists)
        worker.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            worker.wait(0.5)
        (folder / "hold").unlink()
        assert worker.wait(60) == 0
        run = http.get(path).json()
        assert (run["status"], run["operations"][0]["status"]) == ("queued", "succeeded")
        server.terminate()
        assert "note" in server.communicate(timeout=60)[0]
        assert server.returncode == 0
    finally:
        server.kill()
        worker.kill()


@pytest.mark.parametrize(("target", "remedy"), [("nowhere:app", "no module nowhere"), ("json", "has no Runtime")])
def test_a_wrong_target_gets_one_line(folder, target, remedy):
    ended = subprocess.run([*YADA, "serve", target], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert remedy in ended.stderr


def test_no_login_link_is_printed_for_a_port_that_is_taken(folder):
    (folder / "yada.toml").write_text('model = "llamacpp:any"\n[auth.development]\nuser = "me"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*YADA, "serve", "--port", str(taken.getsockname()[1])]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode and "another --port" in ended.stderr and "http://" not in ended.stdout


@pytest.mark.parametrize("before", ["", "from django.conf import settings; settings.configure()"])
def test_a_module_that_needs_django_set_up_gets_the_remedy(folder, before):
    (folder / "app.py").write_text(f"{before}\nimport django.contrib.auth.models")
    ended = subprocess.run([*YADA, "chat"], capture_output=True, text=True, check=False)
    assert ended.stderr.count("\n") == 1 and "mysite.asgi:runtime" in ended.stderr


def test_chat_does_not_ignore_a_base_url_without_a_model(folder):
    command = [*YADA, "chat", "--base-url", "http://127.0.0.1:1"]
    assert "Name the model too" in subprocess.run(command, input="", capture_output=True, text=True, check=False).stderr
