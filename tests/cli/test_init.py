import json
import runpy
import sys
import tomllib
from importlib.metadata import PathDistribution
from pathlib import Path

import httpx2
import pytest
from fastapi import FastAPI
from typer.testing import CliRunner

from tests.support import free_port, real_data, serving_in_thread
from tests.support.installed import Command
from yada import ConfigError
from yada.cli import app
from yada.cli.starter.requirement import requirement_files


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *options: CliRunner().invoke(app, ["init", "new", *options], catch_exceptions=False).output


def choose_all(file):
    file.write_text(file.read_text().replace('  # "', '  "'))
    return tomllib.loads(file.read_text())["openapi"][0]["include"]


@pytest.mark.parametrize("name", ["README.md", "skills"])
def test_it_writes_nothing_if_a_file_is_in_the_way(init, name):
    Path("new").mkdir()
    Path("new", name).write_text("mine")
    with pytest.raises(ConfigError, match=f"Nothing was written.*{name}"):
        init()
    assert {path.name: path.read_text() for path in Path("new").iterdir()} == {name: "mine"}


def test_it_does_not_write_through_a_link(init):
    Path("new").mkdir()
    Path("new/app.py").symlink_to("../elsewhere.py")
    with pytest.raises(ConfigError, match="Nothing was written"):
        init()
    assert not Path("elsewhere.py").exists()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--model", "claude"], "as provider:name"),
        (["--base-url", "http://127.0.0.1:1"], "Name the model too"),
        (["--model", "openai-compatible:any"], "--base-url"),
        (["--store", "postgres"], "--store must be a URL"),
        (["--store", "postgresql://127.0.0.1?user=me@server&password=hunter2"], "%40"),
        (["--store", "sqlite:///:memory:"], "must name a SQLite file"),
        (["--openapi", "missing.yaml"], "cannot be opened"),
        (["--model", "llamacpp:any", "--base-url", "http://me:hunter2@127.0.0.1:1/v1"], "get committed"),
    ],
)
def test_a_bad_option_writes_nothing(init, options, problem):
    with pytest.raises(ConfigError, match=problem):
        init(*options)
    assert not Path("new").exists()


def test_options_choose_the_model_and_the_store(init, monkeypatch):
    said = init("--model", 'gemini:a"b', "--store", "postgresql://me:hunter2@localhost/app")

    assert "export GEMINI_API_KEY" in said and "export YADA_STORE" in said and "pip install -r" in said
    assert not any(b"hunter2" in file.read_bytes() for file in Path("new").rglob("*") if file.is_file())
    assert "[postgres]" in Path("new/requirements.txt").read_text() and not Path("new/script.py").exists()
    monkeypatch.setenv("YADA_STORE", "sqlite:///other.db")
    monkeypatch.syspath_prepend("new")
    try:
        assert runpy.run_path("new/app.py")["agent"].model.label == 'gemini:a"b'
    finally:
        del sys.modules["tasks"], sys.modules["tools"]


@pytest.mark.parametrize(("options", "file"), [([], "yada.db"), (["--store", "sqlite:///a {b}.db"], "a {b}.db")])
def test_the_store_does_not_depend_on_the_working_folder(init, tmp_path, options, file):
    init(*options)
    ended = Command(Path(sys.executable).parent).run("migrate", "new/app.py", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert Path("new", file).exists() and not Path(file).exists()


@pytest.mark.parametrize(("value", "status"), [("unchecked", 0), ('"{odd}', 1)])
def test_the_stores_options_are_kept(init, tmp_path, value, status):
    init("--store", f"sqlite:///y.db?durability={value}")
    assert "{store}?durability=" in Path("new/app.py").read_text()
    ended = Command(Path(sys.executable).parent).run("migrate", "new/app.py", cwd=tmp_path)
    assert ended.returncode == status and ("durability can only be" in ended.stderr) == bool(status), ended.stderr
    assert Path("new/y.db").exists() != bool(status)


@pytest.mark.parametrize(
    "store",
    ["mysql://me@localhost/app?passwd=", "postgresql://me@localhost/app?sslpassword=", "sqlite:///y.db?password="],
)
def test_a_password_in_the_query_is_not_written_down(init, store):
    assert "export YADA_STORE" in init("--store", f"{store}hunter2")
    assert "hunter2" not in Path("new/app.py").read_text()


def test_a_documents_url_with_a_login_is_refused(init):
    api = FastAPI()
    api.get("/orders")(lambda: [])
    with serving_in_thread(api) as url, pytest.raises(ConfigError, match="get committed"):
        init("--openapi", f"{url.replace('//', '//me:hunter2@')}/openapi.json")
    assert not Path("new").exists()


def test_the_document_is_found_from_a_folder_behind_a_link(init):
    api = FastAPI()
    api.get("/orders")(lambda: [])
    Path("api.json").write_text(json.dumps(api.openapi()))
    Path("far/away").mkdir(parents=True)
    Path("new").symlink_to("far/away")
    init("--openapi", "api.json")
    assert Path("new", tomllib.loads(Path("new/yada.toml").read_text())["openapi"][0]["document"]).samefile("api.json")


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (
            {"url": "file:///src/my%20yada", "dir_info": {"editable": True}},
            "yada-harness[mysql] @ file:///src/my%20yada",
        ),
        (
            {"url": "https://git.example/y", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "py"},
            "yada-harness[mysql] @ git+https://git.example/y@abc#subdirectory=py",
        ),
        (None, "./vendor/yada_harness-1.2-py3-none-any.whl[mysql]"),
    ],
)
def test_the_requirement_follows_how_yada_was_installed(tmp_path, origin, line):
    (tmp_path / "METADATA").write_text("Name: yada-harness\nVersion: 1.2\n")
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    files = requirement_files(["mysql"], PathDistribution(tmp_path))
    assert files["requirements.txt"].decode().splitlines()[1:] == [line]


def test_the_no_code_form_serves_the_chosen_operations(init, tmp_path):
    api, port = FastAPI(), free_port()
    api.get("/orders", operation_id="listOrders", summary='All of them\r"injected", ${HOME}\x00')(lambda: [])
    api.delete("/orders", operation_id='drop "all" *')(lambda: None)
    Path("my ${api}.json").write_text(json.dumps(api.openapi()))
    init("--openapi", "my ${api}.json", "--model", "llamacpp:any", "--base-url", f"http://127.0.0.1:{port}/v1")
    folder, yada = tmp_path / "new", Command(Path(sys.executable).parent)
    assert tomllib.loads((folder / "yada.toml").read_text())["openapi"][0]["include"] == []
    assert len(choose_all(folder / "yada.toml")) == 2

    with (
        serving_in_thread(api, port) as url,
        yada.running("serve", "--port", free_port(), cwd=folder, ready="Uvicorn running", API_URL=url) as server,
    ):
        address, _, key = server.url.partition("#")
        assert "listOrders" in server.output() and "write: approval" in server.output()
        assert "<yada-chat>" in httpx2.get(address, timeout=60).text
        signed_in = httpx2.get(f"{address}v1/conversations", headers={"authorization": f"Bearer {key}"}, timeout=60)
        assert signed_in.status_code == 200


@pytest.mark.parametrize("name", ["petstore.yaml", "twilio.json"])
def test_it_lists_every_operation_of_a_real_document(init, name):
    document = real_data(f"openapi/{name}")
    init("--openapi", str(document))
    assert len(set(choose_all(Path("new/yada.toml")))) == document.read_text().count("operationId")
