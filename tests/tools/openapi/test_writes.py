"""Previews, versions, certainty and receipts, through a runtime."""

import asyncio
from contextlib import nullcontext

import pytest
from fastapi.responses import HTMLResponse, JSONResponse, Response

from tests.support import free_port, serving
from tests.support.backends import ANN, document, json_body, shop
from tests.support.clocks import ask_once_for_receipts
from tests.support.toolsets import levels_that_log
from yada import Applied, Change, ConfigError, Identity, Preview, Refused
from yada.cli.protection import describe_tools
from yada.core.text import to_json
from yada.testing import call
from yada.tools import OpenAPI

BODY = {"requestBody": json_body({"type": "object"})}
ORDERS = document(
    {
        "/orders/{id}": {
            "get": {"operationId": "get"},
            "patch": {"operationId": "patch", **BODY},
            "put": {"operationId": "put", **BODY},
            "delete": {"operationId": "delete"},
        },
        "/orders/{id}/refund": {"post": {"operationId": "refund", **BODY}},
    }
)
ORDER = {"quantity": 2, "note": "fragile", "cost": 9}
PATCH, REFUND = call("patch", id="7", body={"quantity": 3, "note": "fragile"}), call("refund", id="7", body={"sum": 5})

FIELDS = {"*": {"fields": ["*"]}, "get": {"fields": ["quantity"]}}
RECEIPTS = {"receipts": "/receipts", "operations": {"refund": {"receipt": "endpoint"}}}


@pytest.fixture
def propose(start, backend, monkeypatch):
    ask_once_for_receipts(monkeypatch)
    backend.answers["GET"] = JSONResponse(ORDER, headers={"etag": '"v1"'})

    class Proposal:
        async def __call__(self, turn, who=ANN, described=ORDERS, **options):
            api = OpenAPI(described, **{"base_url": backend.url, "include": ["*"], **options})
            self.runtime = await start(lambda request: request.messages[-1].text if request.round else [turn], [api])
            self.run = await self.runtime.for_user(who).run("Do it")
            return self.run.operations[0] if self.run.operations else None

        async def approve(self, who=ANN):
            me, [operation] = self.runtime.for_user(who), self.run.operations
            await me.approve(operation.id, digest=operation.digest)
            self.run = await me.wait(self.run.id)
            return self.run.operations[0]

    return Proposal()


def writes(backend):
    return [each for each in backend.seen if each.method != "GET" and each.path.startswith("/orders")]


async def test_a_patch_is_previewed_and_sent_with_its_etag_and_key(propose, backend):
    operation = await propose(PATCH)
    assert list(operation.preview.changes) == [Change("quantity", 2, 3)]
    assert not writes(backend)
    assert (await propose.approve()).status == "succeeded"
    [sent] = writes(backend)
    assert (sent.headers["if-match"], sent.headers["idempotency-key"]) == ('"v1"', operation.id)
    assert sent.json == operation.arguments["body"]


@pytest.mark.parametrize("etags", [('"v1"', '"v2"'), ('W/"v1"', 'W/"v2"'), (None, None)])
async def test_a_record_that_changed_makes_the_approval_stale(propose, backend, etags):
    before, after = ({"etag": each} if each else {} for each in etags)
    backend.answers["GET"] = JSONResponse(ORDER, headers=before)
    await propose(PATCH)
    backend.answers["GET"] = JSONResponse(ORDER | {"cost": 10}, headers=after)
    assert (await propose.approve()).status == "stale"
    assert not writes(backend)


@pytest.mark.parametrize("headers", [{"etag": 'W/"v1"'}, {}])
async def test_only_a_strong_etag_is_sent(propose, backend, headers):
    backend.answers["GET"] = JSONResponse(ORDER, headers=headers)
    await propose(PATCH)
    assert (await propose.approve()).status == "succeeded"
    assert "if-match" not in writes(backend)[0].headers


async def test_a_delete_shows_only_the_fields_that_its_get_may_show(propose):
    operation = await propose(call("delete", id="7"), operations=FIELDS)
    assert list(operation.preview.changes) == [Change("quantity", 2, None)]


@pytest.mark.parametrize(
    ("record", "body"),
    [
        ({"data": ORDER, "meta": 1}, {"quantity": 3}),
        ({"order": ORDER}, {"quantity": 3}),
        (ORDER, {"order": {"quantity": 3}}),
    ],
)
async def test_a_wrapped_record_or_body_is_still_compared(propose, backend, record, body):
    backend.answers["GET"] = JSONResponse(record)
    assert list((await propose(call("patch", id="7", body=body))).preview.changes) == [Change("quantity", 2, 3)]


async def test_a_missing_record_can_be_put(propose, backend):
    backend.answers["GET"] = JSONResponse({"error": "No such order."}, 404)
    operation = await propose(call("put", id="7", body={"quantity": 3}))
    assert list(operation.preview.changes) == [Change("quantity", None, 3)]
    assert (await propose.approve()).status == "succeeded"
    assert writes(backend)[0].headers["if-none-match"] == "*"


async def test_a_field_that_may_not_be_shown_is_not_called_empty(propose):
    operation = await propose(call("patch", id="7", body={"cost": 9}), operations=FIELDS)
    assert list(operation.preview.changes) == [Change("cost", "(hidden)", 9)]


async def test_a_failing_fixed_function_costs_only_its_own_operation(propose):
    assert await propose(PATCH, operations={"refund": {"fixed": {"id": lambda who: who.attributes["missing"]}}})


async def test_a_refused_get_refuses_the_proposal(propose, backend):
    backend.answers["GET"] = JSONResponse({"error": "No such order."}, 404)
    assert await propose(PATCH) is None
    assert "No such order" in propose.run.output


async def test_a_writes_own_fields_narrow_its_card_but_not_its_state_check(propose, backend):
    backend.answers["GET"] = JSONResponse(ORDER)
    operation = await propose(call("delete", id="7"), operations={"delete": {"fields": ["note"]}})
    assert [each.label for each in operation.preview.changes] == ["note"]
    backend.answers["GET"] = JSONResponse(ORDER | {"cost": 9000})
    assert (await propose.approve()).status == "stale"


async def test_the_applications_own_card(propose, backend):
    card = {
        "summary": "Refund 5",
        "version": 4,
        "changes": [{"label": "Paid", "before": 9, "after": 4}],
        "effects": None,
    }
    backend.answers["POST /yada/previews/refund"] = JSONResponse(card)
    operation = await propose(call("refund", body={"sum": 5}), previews="/yada/previews", fixed={"id": "user"})
    assert (operation.preview.summary, list(operation.preview.changes)) == ("Refund 5", [Change("Paid", 9, 4)])
    assert backend.last.json == {"id": "ann", "body": {"sum": 5}}
    await propose.approve()
    assert writes(backend)[0].headers["if-match"] == '"4"'


@pytest.mark.parametrize(
    ("answer", "told"), [(JSONResponse("Too much.", 422), "Too much"), (JSONResponse({}), "could not be checked")]
)
async def test_a_preview_endpoint_can_refuse(propose, backend, answer, told):
    backend.answers["POST /previews"] = answer
    assert await propose(REFUND, previews="/previews") is None
    assert told in propose.run.output


APPLIED, NOT_APPLIED = JSONResponse({"status": "applied", "result": "R-1"}), JSONResponse({"status": "not_applied"})


@pytest.mark.parametrize(
    ("status", "receipt", "outcome", "told"),
    [
        (204, None, "succeeded", "204"),
        (422, None, "failed", "Its words"),
        (412, None, "failed", "Its words"),
        (500, None, "unresolved", ""),
        (303, None, "unresolved", ""),
        (422, APPLIED, "failed", "Its words"),
        (408, APPLIED, "succeeded", "R-1"),
        (409, APPLIED, "succeeded", "R-1"),
        (412, APPLIED, "succeeded", "R-1"),
        (412, NOT_APPLIED, "failed", "Its words"),
        (409, Response(status_code=404), "unresolved", ""),
        (502, APPLIED, "succeeded", "R-1"),
        (502, NOT_APPLIED, "failed", "never applied"),
        (502, JSONResponse({"status": "not_applied"}, 404), "unresolved", ""),
        (502, JSONResponse({"status": "pending"}), "unresolved", ""),
    ],
)
async def test_what_counts_as_certain(propose, backend, status, receipt, outcome, told):
    backend.answers |= {
        "POST /orders": Response(b"" if status == 204 else b"Its words", status),
        "POST /receipts": receipt,
    }
    await propose(REFUND, **RECEIPTS if receipt else {})
    assert (await propose.approve()).status == outcome
    assert told in propose.run.output
    assert len(writes(backend)) == 1


async def test_a_write_that_stores_no_key_is_not_called_failed(start, tmp_path, monkeypatch):
    ask_once_for_receipts(monkeypatch)
    async with serving(app := shop(f"sqlite:///{tmp_path}/shop.db")) as url:
        settings = {"updateOrder": {"receipt": "endpoint"}}
        api = OpenAPI(app.openapi(), base_url=url, include=["*Order"], receipts="/receipts", operations=settings)
        script = [[call("emptyOrder", id=1)], [call("getOrder", id=1)]]
        runtime = await start(lambda request: (*script, request.messages[-1].text)[request.round], [api])
        run = await (me := runtime.for_user(ANN)).run("Empty it")
        await me.approve(run.operations[0].id, digest=run.operations[0].digest)
        run = await me.wait(run.id)
    assert (run.operations[0].status, run.output) == ("unresolved", '{"id":1,"quantity":0}')


async def test_a_lookup_that_cannot_be_made_does_not_confirm_a_conflict(propose, backend):
    backend.answers["POST /orders"] = Response(status_code=409)
    await propose(REFUND, **RECEIPTS, credentials=lambda ctx: None if ctx.purpose == "receipt" else "token")
    assert (await propose.approve()).status == "unresolved"


@pytest.mark.parametrize(
    ("answer", "outcome"), [(b"", "unresolved"), (b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{", "succeeded")]
)
async def test_a_dropped_connection_is_never_retried(propose, answer, outcome):
    requests = []

    async def hang_up(reader, writer):
        requests.append(await reader.readuntil(b'{"sum":5}'))
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        await propose(REFUND, base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        assert ((await propose.approve()).status, len(requests)) == (outcome, 1)


async def test_no_connection_is_a_certain_failure(propose):
    await propose(REFUND, base_url=f"http://127.0.0.1:{free_port()}")
    operation = await propose.approve()
    assert (operation.status, "nothing was sent" in operation.message) == ("failed", True)


async def test_an_approval_is_bound_to_its_fixed_values(propose, backend):
    await propose(call("refund", body={}), fixed={"id": "attributes.account"})
    assert (await propose.approve(Identity("ann", "acme", attributes={"account": "AC8"}))).status == "stale"
    assert not writes(backend)


async def test_card_text_is_filled_in_and_is_not_called_a_state_check(propose):
    text = {
        "title": "Refund",
        "summary": "Refund {body.sum} on {id}",
        "effects": ["Emails {body.to}"],
        "irreversible": True,
    }
    operation = await propose(REFUND, operations={"refund": text})
    card = operation.preview
    assert (operation.title, card.summary, list(card.effects)) == ("Refund", "Refund 5 on 7", ["Emails (none)"])
    assert card.irreversible
    report = await describe_tools(propose.runtime)
    assert "refund  write: approval, NO state check, NO receipt" in report
    assert "patch   write: approval, state check, NO receipt" in report


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"operations": {"ref*": {"roles": ["boss"]}}}, False),
        ({"operations": {"refund": {"roles": ["boss", "clerk"]}, "*": {"roles": ["boss"]}}}, True),
        ({"operations": {"refund": {"roles": ["clerk"]}}, "visible": lambda who: False}, False),
        ({"operations": {"refund": {"authorize": lambda body: body["sum"] < 5}}, "authorize": lambda: True}, False),
        ({"operations": {"refund": {"authorize": lambda: True}}, "authorize": lambda tool: tool != "refund"}, False),
    ],
)
async def test_roles_and_checks(propose, options, allowed):
    assert bool(await propose(REFUND, **options)) is allowed


async def test_python_hooks(propose, backend):
    backend.answers["POST /orders"] = Response(status_code=409)
    hooks = {"preview": lambda id: Preview(f"Order {id}"), "receipt": lambda ctx: Applied(ctx.purpose)}
    assert (await propose(REFUND, operations={"refund": hooks})).preview.summary == "Order 7"
    assert (await propose.approve()).status == "succeeded"
    assert "receipt" in propose.run.output


async def test_a_get_that_writes_is_never_a_preview(propose, backend):
    assert await propose(PATCH, operations={"get": {"writes": True}})
    assert not backend.seen


async def test_a_get_that_is_fixed_to_another_record_is_not_a_preview(propose, backend):
    operation = await propose(PATCH, operations={"get": {"fixed": {"id": "user"}}})
    assert not operation.preview.changes
    assert not backend.seen


@pytest.mark.parametrize(
    ("get", "shown"),
    [
        ({}, True),
        ({"roles": ["auditor"]}, False),
        ({"visible": lambda who: False}, False),
        ({"authorize": lambda id: id != "7"}, False),
        ({"roles": ["clerk"], "authorize": lambda id: id == "7"}, True),
    ],
)
@pytest.mark.parametrize("include", ["*", "delete"])
async def test_a_card_shows_the_record_only_to_one_who_may_get_it(propose, backend, get, shown, include):
    operation = await propose(call("delete", id="7"), include=[include], operations={"get": get})
    assert bool(operation.preview.changes) is shown
    assert (await propose.approve()).status == "succeeded"
    assert writes(backend)[0].headers["if-match"] == '"v1"'


@pytest.mark.parametrize("check", ["visible", "authorize"])
async def test_a_check_that_forgets_to_raise_refuses(propose, check):
    forgetful = {"visible": lambda who: Refused("No."), "authorize": lambda: Refused("No.")}[check]
    assert await propose(REFUND, operations={"refund": {check: forgetful}}) is None


@pytest.mark.parametrize(("changed", "status"), [("quantity", "stale"), ("cost", "succeeded")])
async def test_fields_never_hide_a_change_that_the_write_would_overwrite(propose, backend, changed, status):
    backend.answers["GET"] = JSONResponse(ORDER)
    await propose(PATCH, operations={"*": {"fields": ["note"]}})
    backend.answers["GET"] = JSONResponse(ORDER | {changed: 50})
    assert (await propose.approve()).status == status


async def test_a_gets_check_sees_a_value_that_only_the_write_fixes(propose):
    settings = {"get": {"authorize": lambda id: id != "ann"}, "delete": {"fixed": {"id": "user"}}}
    assert not (await propose(call("delete"), include=["delete"], operations=settings)).preview.changes


async def test_a_check_that_cannot_be_asked_about_the_get_is_a_mistake(propose):
    with pytest.raises(ConfigError, match=r"no parameter 'body'.*previews patch"):
        await propose(PATCH, include=["patch"], authorize=lambda body: True)


async def test_a_check_that_raises_about_the_get_refuses_only_the_reading(propose, backend, caplog):
    caplog.set_level("INFO", "yada.tools")
    options = {"include": ["patch"], "authorize": lambda arguments: arguments["body"]["quantity"] < 10}
    assert not (await propose(PATCH, **options)).preview.changes
    assert (await propose.approve()).status == "succeeded"
    assert writes(backend)[0].headers["if-match"] == '"v1"'
    assert not [each for each in caplog.records if each.exc_info]
    assert await propose(call("patch", id="7", body={"quantity": 10}), **options) is None


def described(schema, **responses):
    """ORDERS with one schema for the record and the bodies."""
    reference = {"$ref": "#/components/schemas/Order"}
    write = {"requestBody": json_body(reference), "responses": responses}
    item = {
        "get": {"operationId": "get", "responses": {"200": json_body(reference)}},
        **{method: {"operationId": method, **write} for method in ("put", "patch")},
        "delete": {"operationId": "delete"},
    }
    return document({"/orders/{id}": item}, schemas={"Order": schema, "Pin": {"format": "password"}})


SECRETS = {
    "properties": {
        "quantity": {},
        "token": {"writeOnly": True},
        "pin": {"anyOf": [{"$ref": "#/components/schemas/Pin"}, {"type": "null"}]},
        "parts": {"items": {"$ref": "#/components/schemas/Order"}},
    }
}


@pytest.mark.parametrize(
    ("turn", "changes"),
    [
        (
            call("delete", id="7"),
            [Change("quantity", 2), Change("token", "(hidden)"), Change("parts", [{"pin": "(hidden)"}])],
        ),
        (call("patch", id="7", body={"token": "new"}), [Change("token", "(hidden)", "(hidden)")]),
        (
            call("put", id="7", body={"quantity": 2, "pin": "1"}),
            [Change("pin", None, "(hidden)"), Change("token", "(hidden)"), Change("parts", [{"pin": "(hidden)"}])],
        ),
    ],
)
async def test_a_card_never_shows_what_is_marked_secret(propose, backend, turn, changes):
    backend.answers["GET"] = JSONResponse({"quantity": 2, "token": "old", "parts": [{"pin": "1234"}]})
    assert list((await propose(turn, described=described(SECRETS))).preview.changes) == changes


async def test_a_body_that_is_all_secret(propose, backend):
    backend.answers["GET"] = JSONResponse("old")
    operation = await propose(call("put", id="7", body="new"), described=described({"format": "password"}))
    assert list(operation.preview.changes) == [Change("record", "(hidden)", "(hidden)")]


LISTED = {"properties": {"quantity": {}, "note": {}, "gift": {}, "cost": {"readOnly": True}}}


@pytest.mark.parametrize(
    ("schema", "body", "options", "removed"),
    [
        (LISTED, {"quantity": 3}, {}, [Change("note", "fragile")]),
        ({"allOf": [LISTED]}, {"quantity": 3}, {}, [Change("note", "fragile")]),
        ({"properties": {"order": LISTED}}, {"order": {"quantity": 3}}, {}, [Change("note", "fragile")]),
        (LISTED, {"quantity": 3}, {"operations": FIELDS}, [Change("note", "(hidden)")]),
        (LISTED, {"quantity": 3}, {"fixed": {"note": "user"}}, []),
        (LISTED | {"additionalProperties": True}, {"quantity": 3, "note": "fragile"}, {}, [Change("tag", "x")]),
        ({"type": "object"}, {"quantity": 3, "note": "fragile"}, {}, [Change("cost", 9), Change("tag", "x")]),
    ],
)
async def test_a_put_lists_the_writable_fields_that_it_removes(propose, backend, schema, body, options, removed):
    backend.answers["GET"] = JSONResponse(ORDER | {"id": "7", "tag": "x"})
    operation = await propose(call("put", id="7", body=body), described=described(schema), **options)
    assert list(operation.preview.changes) == [Change("quantity", 2, 3), *removed]


@pytest.mark.parametrize(
    ("get", "write", "is_same"),
    [
        ("/o/{id}", "/o/{id}", True),
        ("/o/{id}", "/o", True),
        ("/o/{id}", "/o/bulk", True),
        ("/o/{id}", "/o/{key}/cancel", True),
        ("/o/{id}", "/o/{id}:cancel", True),
        ("/o/{id}/", "/o/", True),
        ("/o/{id}.json", "/o.json", True),
        ("/o", "/o/{id}/cancel", True),
        ("/o/search", "/o", True),
        ("/o/{id}", "/others", False),
        ("/{shop}/o/{id}", "/{shop}/others/{id}", False),
        ("/o/{id}/lines", "/o/{id}/cancel", False),
    ],
)
def test_a_write_beside_a_get_with_fields_must_state_its_own(backend, get, write, is_same):
    paths = {get: {"get": {"operationId": "get"}}}
    paths.setdefault(write, {})["post"] = {"operationId": "act"}

    def load(include="act", fields=("id",), **own):
        settings = {"get": {"fields": fields}, "act": own}
        return OpenAPI(document(paths), base_url=backend.url, include=[include], operations=settings)

    with pytest.raises(ConfigError, match=r'get has fields.* act .*fields = \["\*"\]') if is_same else nullcontext():
        load()
    for options in ({"include": "get"}, {"fields": ["*"]}, {"writes": False}):
        load(**options)


def test_a_star_among_fields_is_a_mistake(backend):
    with pytest.raises(ConfigError, match="alone"):
        OpenAPI(ORDERS, base_url=backend.url, include=["*"], operations={"patch": {"fields": ["*", "note"]}})


@pytest.mark.parametrize(
    ("answer", "own", "told"),
    [(ORDER, ["note"], '{"note":"fragile"}'), (ORDER, ["*"], to_json(ORDER)), ("cost=9", ["note"], '{"status":200}')],
)
async def test_a_writes_answer_keeps_to_its_own_fields(propose, backend, answer, own, told):
    backend.answers["PATCH"] = JSONResponse(answer)
    await propose(PATCH, operations=FIELDS | {"patch": {"fields": own}})
    await propose.approve()
    assert propose.run.output.endswith(told)


ITEMS = [{"status": 201, "body": {"code": "secret"}}, {"cost": 9}, {"code": 409, "error": "Taken", "cost": 9}]
STATUSES = [{"status": 201}, {}, {"code": 409, "error": "Taken"}]


@pytest.mark.parametrize("by_receipt", [False, True])
@pytest.mark.parametrize(
    ("status", "answer", "told"),
    [
        (200, ORDER | {"code": "secret", "card": {"status": "secret"}}, {"quantity": 2}),
        (200, {"success": False, "error": "Out of stock", "cost": 9}, {"success": False, "error": "Out of stock"}),
        (200, {"ok": False, "errors": {"note": "Too long"}}, {"ok": False, "errors": {"note": "Too long"}}),
        (200, [{"error": {"why": "Taken"}, "cost": 9}], [{"error": {"why": "Taken"}}]),
        (201, ORDER | {"status": "declined"}, {"quantity": 2, "status": "declined"}),
        (207, ITEMS, STATUSES),
        (207, {"status": "partial", "results": ITEMS, "orders": [ORDER]}, {"status": "partial", "results": STATUSES}),
        (207, {"items": [{"update": {"status": 409, "cost": 9}}]}, {"items": [{"update": {"status": 409}}]}),
    ],
)
async def test_fields_never_hide_a_failure(propose, backend, status, answer, told, by_receipt):
    backend.answers["PATCH"] = Response(status_code=502) if by_receipt else JSONResponse(answer, status)
    backend.answers["POST /receipts"] = JSONResponse({"status": "applied", "result": answer})
    settings = {"patch": {"fields": ["quantity"], "receipt": "endpoint"}}
    declared = described({}, **{str(status): {}}) if by_receipt else ORDERS
    await propose(PATCH, described=declared, receipts="/receipts", operations=settings)
    await propose.approve()
    assert propose.run.output.endswith(to_json(told))


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ({"error": "conflict", "current": ORDER}, ': {"error":"conflict"}'),
        ({"detail": [{"msg": "Too many", "input": ORDER}]}, ': {"detail":[{"msg":"Too many"}]}'),
        ({"errors": {"quantity": ["is odd"], "current": ORDER}}, ': {"errors":{"quantity":["is odd"]}}'),
        ({"note": ["Long."], "non_field_errors": ["Closed."]}, ': {"note":["Long."],"non_field_errors":["Closed."]}'),
        ({"base": ["Closed."], "tags": ["cost"], "note": [ORDER]}, ': {"base":["Closed."]}'),
        (ORDER, "."),
    ],
)
async def test_with_fields_a_refusal_passes_only_its_error(propose, backend, answer, told):
    backend.answers["PATCH"] = JSONResponse(answer, 409)
    await propose(PATCH, operations={"patch": {"fields": ["quantity"]}})
    assert (await propose.approve()).message == f"The application answered 409{told}"
    assert "cost" not in propose.run.output


PAGE = "<!DOCTYPE html><p>Please sign in"


@pytest.mark.parametrize(
    ("answer", "responses", "outcome"),
    [
        (HTMLResponse(PAGE), {}, "unresolved"),
        (Response(PAGE), {}, "unresolved"),
        (
            HTMLResponse("Please <a>sign in</a>"),
            {"200": json_body({}), "401": json_body({}, "text/html")},
            "unresolved",
        ),
        (HTMLResponse(PAGE * 50_000), {}, "unresolved"),
        (HTMLResponse(PAGE), {"200": json_body({}, "text/html")}, "succeeded"),
        *((HTMLResponse(text), {}, "succeeded") for text in ("", "OK", '{"note": "<b>"}')),
    ],
)
async def test_an_undeclared_page_is_no_proof_of_a_write(propose, backend, answer, responses, outcome):
    backend.answers["PATCH"] = answer
    await propose(PATCH, described=described({}, **responses))
    assert ((await propose.approve()).status, len(writes(backend))) == (outcome, 1)


@pytest.mark.parametrize("settings", [{}, FIELDS, {"patch": {"fields": ["job"]}}])
@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (JSONResponse({"job": "j1"}, 202), ["only accepted", '{"job":"j1"}']),
        (Response(status_code=202), ["only accepted"]),
        (Response(b"%PDF", 202, media_type="application/pdf"), ["only accepted", "left out"]),
        (JSONResponse([{"quantity": 3, "status": 403}], 207), ["its own status", '"status":403']),
    ],
)
async def test_the_model_is_told_when_a_success_is_not_the_whole_story(propose, backend, answer, told, settings):
    backend.answers["PATCH"] = answer
    await propose(PATCH, operations=settings)
    assert (await propose.approve()).status == "succeeded"
    assert all(each in propose.run.output for each in told)


async def test_a_backends_words_are_logged_only_at_debug(propose, backend, caplog):
    caplog.set_level("DEBUG", "yada")
    backend.answers["POST /previews"] = JSONResponse({"effects": "Kim's pay"})
    assert await propose(REFUND, previews="/previews") is None
    backend.answers |= {"POST /orders": Response(status_code=409), "POST /receipts": JSONResponse("Kim's pay")}
    await propose(REFUND, **RECEIPTS)
    await propose.approve()
    assert (levels_that_log("s pay", caplog), levels_that_log("is unknown: 200", caplog)) == ({"DEBUG"}, {"INFO"})
