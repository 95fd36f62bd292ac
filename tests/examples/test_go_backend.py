"""The Go example behind `yada serve`, with its own yada.toml and no Python of the application's."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx2
import jwt
import pytest
from fastapi import FastAPI, Request, Response

from tests.support import free_port, missing, serving_in_thread, until
from tests.support.backends import pem

EXAMPLE = Path(__file__).parents[2] / "examples/go-backend"
SECRET = "s" * 32
YADA = [sys.executable, "-m", "yada"]


def model():
    """Speaks the Chat Completions format: it reads the order, changes it, and repeats the last result."""
    app = FastAPI()
    calls = [("getOrder", {"id": "1001"}), ("updateOrder", {"id": "1001", "body": {"quantity": 5}})]

    @app.post("/v1/chat/completions")
    async def complete(request: Request):
        results = [each["content"] for each in (await request.json())["messages"] if each["role"] == "tool"]
        choice = {"delta": {"content": " ".join(results)}, "finish_reason": "stop"}
        for name, arguments in calls[len(results) :][:1]:
            call = {"index": 0, "id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        return Response(
            f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n", media_type="text/event-stream"
        )

    return app


def proxy(backend_url, network):
    """Passes requests on, and loses the answer to a write while `network.loses` is set."""
    app = FastAPI()

    @app.api_route("/{path:path}", methods=["GET", "POST", "PATCH"])
    async def forward(request: Request):
        network.seen.append(f"{request.method} {request.url.path}")
        answer = await client.request(
            request.method, backend_url + request.url.path, headers=request.headers, content=await request.body()
        )
        if request.method == "PATCH" and network.loses:
            return Response(status_code=504)
        return Response(answer.content, answer.status_code, answer.headers)

    client = httpx2.AsyncClient(timeout=30, limits=httpx2.Limits(max_keepalive_connections=0))
    return app


def answers(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(url).status_code


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    if not shutil.which("go"):
        missing("Go")
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("go") / "example")
    for command in (["go", "vet"], ["go", "build", "-o", "orders"]):
        subprocess.run(command, cwd=folder, check=True, env=os.environ | {"GOFLAGS": "-buildvcs=false"})
    network, port, address = SimpleNamespace(seen=[], loses=False), free_port(), f"127.0.0.1:{free_port()}"
    url = f"http://127.0.0.1:{port}"
    with ExitStack() as stack:
        env = os.environ | {
            "MODEL": "openai-compatible:scripted",
            "MODEL_URL": stack.enter_context(serving_in_thread(model())) + "/v1",
            "ORDERS_URL": stack.enter_context(serving_in_thread(proxy(f"http://{address}", network))),
            "JWT_SECRET": SECRET,
            "YADA_SIGNING_KEY": pem(),
        }
        output = stack.enter_context((folder / "output").open("w"))
        for command in (
            ["./orders", "-listen", address, "-keys", f"{url}/.well-known/jwks.json"],
            [*YADA, "serve", "--port", str(port)],
        ):
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder, env=env, stdout=output)).terminate)
        until(lambda: answers(f"{url}/readyz") == 200 and answers(f"http://{address}"))
        yield SimpleNamespace(url=url, backend_url=f"http://{address}", folder=folder, env=env, network=network)


def test_read_preview_approval_a_lost_response_and_its_receipt(example):
    assert "updateOrder  write: approval, state check, receipt" in (example.folder / "output").read_text()
    token = jwt.encode({"sub": "ann", "tenant": "acme", "roles": ["clerk"], "exp": time.time() + 300}, SECRET)
    example.network.seen.clear()
    with httpx2.Client(base_url=f"{example.url}/v1", headers={"authorization": f"Bearer {token}"}, timeout=70) as api:
        id = api.post("/runs", json={"input": "Make order 1001 five lamps"}).json()["id"]
        [operation] = api.get(f"/runs/{id}?wait=60").json()["operations"]
        [change] = operation["preview"]["changes"]
        assert operation["preview"]["summary"] == "Set the quantity of order 1001 to 5"
        assert (change["label"], change["after"]) == ("quantity", 5)

        example.network.loses = True
        api.post(f"/operations/{operation['id']}/approve", json={"digest": operation["digest"]}).raise_for_status()
        run = api.get(f"/runs/{id}?wait=60").json()
        example.network.loses = False

    assert (run["status"], run["operations"][0]["status"]) == ("completed", "succeeded")
    assert f'"quantity":{change["before"]}' in run["output"]
    assert '"quantity":5' in run["output"]
    assert example.network.seen == [
        *["GET /orders/1001"] * 3,
        "PATCH /orders/1001",
        f"POST /receipts/{operation['id']}",
    ]


def test_it_passes_check_backend(example):
    calls = [json.dumps({"id": "1001", "body": {"quantity": each}}) for each in (3, 4)]
    command = [*YADA, "check-backend", "updateOrder", *calls, "--user", "ann", "--tenant", "acme", "--yes"]
    result = subprocess.run(command, cwd=example.folder, env=example.env, capture_output=True, text=True)
    assert (result.stdout.count("ok  "), result.returncode) == (4, 0), result


def test_it_refuses_an_assertion_signed_with_another_key(example):
    [key] = httpx2.get(f"{example.url}/.well-known/jwks.json", timeout=60).json()["keys"]
    claims = {"iss": "yada", "aud": "orders", "tenant": "acme", "exp": int(time.time()) + 300}

    def status(signing_key):
        token = jwt.encode(claims, signing_key, "EdDSA", {"kid": key["kid"]})
        return httpx2.get(
            f"{example.backend_url}/orders/1001", headers={"authorization": f"Bearer {token}"}, timeout=60
        ).status_code

    assert (status(example.env["YADA_SIGNING_KEY"]), status(pem())) == (200, 401)
