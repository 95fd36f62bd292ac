"""Reading documents: formats, references, schemas and mistakes."""

import json

import pytest
import yaml
from fastapi.responses import JSONResponse

from tests.support import real_data
from tests.support.backends import ANN, document, json_body, tools_of, use
from yada import ConfigError, Context
from yada.tools import InvalidArguments, OpenAPI
from yada.tools.openapi import list_operations

PING = {"/ping": {"get": {"operationId": "ping", "summary": "Café?"}}}
YAML = """\
openapi: 3.0.3
paths:
  /find:
    get:
      operationId: find
      parameters:
        - &base {name: on, in: query, required: no, schema: {enum: [NO, yes, 2024-01-01, 12:30, 010, 1e3, ~]}}
        - {<<: *base, name: 404, required: yes}
"""


def load(backend, source, **options):
    return OpenAPI(source, base_url=backend.url, **{"include": ["*"], **options})


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def posting(schema, version="3.1.0", **schemas):
    paths = {"/x": {"post": {"operationId": "act", "requestBody": json_body(schema)}}}
    return document(paths | PING, version, schemas=schemas)


def accepts(tool, body):
    try:
        return tool.validate({"body": body}) == {"body": body}
    except InvalidArguments:
        return False


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, dump, encoding):
    (file := tmp_path / "api.txt").write_text(dump(document(PING)) + "\n", encoding, newline="\r\n")
    assert [(each.name, each.method, each.path, each.summary) for each in list_operations(file)] == [
        ("ping", "GET", "/ping", "Café?")
    ]


async def test_yaml_means_what_json_would(backend, tmp_path):
    (file := tmp_path / "api.yaml").write_text(YAML)
    schema = (await tools_of(load(backend, file)))["find"].parameters
    assert schema["properties"]["on"]["enum"] == ["NO", "yes", "2024-01-01", "12:30", 10, 1000.0, None]
    assert schema["required"] == ["404"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not OpenAPI 3.0 or 3.1"),
        ('swagger: "2.0"', "Convert Swagger"),
        ("a: [", "line 2"),
        ('{"a": 1,}', "line 1"),
        ("a: 1\na: 2", "'a' appears twice"),
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        ("a: &a [*a]", "its own anchor"),
        ("a: !!python/name:os.getcwd", "constructor"),
        ("- " * 100_000, "nested"),
        ('{"a":' * 100_000, "nested"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases repeat"),
        ("a: caf\udce9", "UTF-8"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300)), "line 201: It is nested"),
        ("a: é\nb: \x01", "line 2: This has a control character"),
        ('a: "open\nb: 1\nc: 2', "quoted scalar from line 1"),
        ("a: *.txt", "line 1"),
        ("a: *b", "no anchor &b"),
    ],
    ids=range(17),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    (file := tmp_path / "api.yaml").write_text(text, errors="surrogateescape")
    with pytest.raises(ConfigError, match=f"api.yaml.*{message}"):
        list_operations(file)


async def test_a_document_whose_url_is_down_is_asked_for_again(backend):
    backend.answers["GET /api.json"] = JSONResponse({}, 503)
    api = load(backend, f"{backend.url}/api.json")
    await api.open()
    backend.answers["GET /api.json"] = JSONResponse(document(PING))
    await use(api, "ping")
    await use(api, "ping")
    assert [each.path for each in backend.seen] == ["/api.json", "/api.json", "/ping", "/ping"]


async def test_a_wrong_url_stops_the_start(backend):
    backend.answers["GET"] = JSONResponse({}, 404)
    api = load(backend, f"{backend.url}/api.json?key=hush")
    with pytest.raises(ConfigError, match=r"api.json cannot be fetched \(404\)"):
        await api.open()
    await api.close()


async def test_only_included_operations_are_tools_and_methods_decide_what_writes(backend):
    paths = {"/a/{id}": {method: {} for method in ("get", "head", "post", "put", "delete")}} | PING
    operations = {"post_a_id": {"writes": False}, "head*": {"writes": True}}
    tools = await tools_of(load(backend, document(paths), include=["*_a_id"], operations=operations))
    assert [name for name, tool in tools.items() if tool.writes] == ["head_a_id", "put_a_id", "delete_a_id"]
    assert len(tools) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": []}, "include is empty.*uncomment"),
        ({"include": "ping"}, "include must be a list"),
        ({"include": ["pnig"]}, "matches no operation. Did you mean ping"),
        ({"operations": {"atc": {}}}, "Did you mean act"),
        ({"operations": {"act": {"role": ["a"]}}}, r"operations\.act\.role is not a setting. Did you mean roles"),
        ({"operations": {"act": {"roles": "admin"}}}, "roles must be a list"),
        ({"operations": {"act": {"summary": "{body.nmae}"}}}, "Use: body.name"),
        ({"operations": {"act": {"preview": "endpoint"}}}, "Set previews"),
        ({"operations": {"act": {"authorize": lambda wrong: True}}}, "no parameter 'wrong'"),
        ({"operations": {"ping": {"summary": "x"}}}, "is for writes"),
        ({"fixed": {"name": "acme"}}, r"fixed\.name: write"),
        ({"receipts": "receipts"}, "receipts must be a path"),
        ({"receipts": "/receipts"}, "no write uses it"),
        ({"receipts": "/receipts", "operations": {"*": {"receipt": "endpoint"}}}, "added later too"),
        ({"credentials": "token"}, "ServiceCredential"),
    ],
)
def test_a_mistake_names_its_key(backend, options, message):
    with pytest.raises(ConfigError, match=message):
        load(backend, posting({"properties": {"name": {}}}), **options)


async def test_a_recursive_schema_is_checked_at_every_depth(backend):
    department = {
        "type": "object",
        "properties": {"parts": {"type": "array", "items": ref("D")}, "n": {"type": "integer"}},
    }
    tool = (await tools_of(load(backend, posting(ref("D"), D=department))))["act"]
    assert accepts(tool, {"parts": [{"parts": [{"n": 1}]}]})
    assert not accepts(tool, {"parts": [{"parts": [{"n": "one"}]}]})
    assert not accepts(tool, {"prats": []})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, None, 1),
        ({"allOf": [ref("Text")], "nullable": True}, None, 1),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.1, 0),
        ({"type": "number", "maximum": 1, "exclusiveMaximum": False}, 1, 2),
        ({"type": "string", "enum": []}, "any", 1),
        ({"type": "string", "format": "date"}, "2027-01-02", "tomorrow"),
        ({"properties": {"id": {"readOnly": True}, "a": {}}, "required": ["id", "a"]}, {"a": 1}, {"a": 1, "id": 1}),
        ({"properties": {"$ref": ref("Text"), "nullable": ref("Text")}}, {"$ref": "a"}, {"nullable": 1}),
        ({"oneOf": [{"type": "object"}] * 2, "discriminator": {"propertyName": "kind"}}, {"kind": "a"}, 1),
        ({"type": "array", "items": ref("Nest")}, [[[]]], [[1]]),
    ],
)
async def test_openapi_3_0_schemas_keep_their_meaning(backend, schema, good, bad):
    source = posting(schema, "3.0.3", Text={"type": "string"}, Nest={"type": "array", "items": ref("Nest")})
    tool = (await tools_of(load(backend, source)))["act"]
    assert (accepts(tool, good), accepts(tool, bad)) == (True, False)


@pytest.mark.parametrize(("version", "accepted"), [("3.0.3", True), ("3.1.0", False)])
async def test_keywords_beside_a_reference_count_only_in_3_1(backend, version, accepted):
    source = posting(ref("Text") | {"maxLength": 1}, version, Text={"type": "string"})
    assert accepts((await tools_of(load(backend, source)))["act"], "long") is accepted


DOUBLING = {f"S{n}": {"allOf": [ref(f"S{n + 1}")] * 2} for n in range(40)} | {"S40": {}}


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (posting(ref("Missing")), "leads nowhere"),
        (posting(ref("A"), A={"allOf": [ref("A")]}), "made of itself"),
        (posting({"properties": {"a": ref("A")}}, A={"anyOf": [ref("A")]}), "made of itself"),
        (posting({"properties": {"a": ref("A")}}, A=ref("A")), "circle"),
        (posting(ref("S0"), **DOUBLING), "more than 5000"),
        (posting({"properties": {"a": ref("S0")}}, **DOUBLING), "more than 5000"),
        (posting({"type": "file"}), "schema is invalid"),
        (posting({"pattern": "("}), "schema is invalid"),
        (posting({"properties": 5}), "malformed"),
        (
            document(PING | {"/x": {"post": {"operationId": "act", "requestBody": json_body({}, "image/png")}}}),
            "image/png",
        ),
        (document(PING | {"/x": {"get": {"operationId": "act", "parameters": [{"name": "a"}]}}}), "lacks 'in'"),
        (document(PING | {"/x": {"get": {"operationId": "act"}, "put": {"operationId": "act"}}}), "two operations"),
        (document(PING | {"@elsewhere/x": {"get": {"operationId": "act"}}}), "must start with /"),
    ],
)
async def test_an_operation_that_cannot_be_expressed_is_named_and_the_rest_load(backend, caplog, source, reason):
    api = load(backend, source)
    assert list(await tools_of(api)) == ["ping"]
    assert reason in api.skipped["act"]
    assert "act is left out" in caplog.text


async def test_references_reach_the_documents_folder_and_no_further(backend, tmp_path):
    (folder := tmp_path / "api" / "parts").mkdir(parents=True)
    (folder / "pet.yaml").write_text(
        "properties: {name: {$ref: '#/Name'}, age: {$ref: age.json}}\nName: {type: string}"
    )
    (folder / "age.json").write_text('{"type": "integer"}')
    (outside := tmp_path / "outside.json").write_text("{}")
    (folder / "link.json").symlink_to(outside)

    def loaded(reference):
        (file := folder.parent / "api.json").write_text(json.dumps(posting({"$ref": reference})))
        return load(backend, file)

    tool = (await tools_of(loaded("./parts/pet.yaml")))["act"]
    assert [accepts(tool, each) for each in ({"name": "a", "age": 1}, {"name": 1}, {"age": "a"})] == [
        True,
        False,
        False,
    ]
    for reference in ("../outside.json", str(outside), outside.as_uri(), "parts/link.json", f"{backend.url}/s.json"):
        assert "outside the document's folder" in loaded(reference).skipped["act"]
    assert not backend.seen


async def test_the_petstore(backend):
    api = load(backend, real_data("openapi/petstore.yaml"))
    assert (len(await tools_of(api)), list(api.skipped)) == (18, ["uploadFile"])
    pet = {"name": "Rex", "photoUrls": [], "tags": [{"name": "good"}]}
    await use(api, "findPetsByTags", tags=["a b", "c"])
    await use(api, "addPet", body=pet)
    await use(api, "createUsersWithListInput", body=[{"username": "kim"}])
    await use(api, "updatePetWithForm", petId=3, name="Rex")
    assert [(each.method, each.path, each.query, each.body and each.json) for each in backend.seen] == [
        ("GET", "/pet/findByTags", "tags=a%20b&tags=c", b""),
        ("POST", "/pet", "", pet),
        ("POST", "/user/createWithList", "", [{"username": "kim"}]),
        ("POST", "/pet/3", "name=Rex", b""),
    ]
    with pytest.raises(InvalidArguments, match="another route"):
        await use(api, "getUserByName", username="logout")


async def test_twilio(backend):
    api = load(backend, real_data("openapi/twilio.json"), fixed={"AccountSid": "attributes.account"})
    assert (len(await tools_of(api)), api.skipped) == (197, {})
    await use(api, "ListMessage", DateSent_lt="2027-01-02T00:00:00Z", PageSize=5)
    assert backend.last.path == "/2010-04-01/Accounts/AC7/Messages.json"
    assert backend.last.query == "DateSent%3C=2027-01-02T00%3A00%3A00Z&PageSize=5"
    await use(api, "CreateMessage", body={"To": "+15550100", "MediaUrl": ["urn:a", "urn:b"], "SmartEncoded": True})
    assert backend.last.form == [
        ("To", "+15550100"),
        ("MediaUrl", "urn:a"),
        ("MediaUrl", "urn:b"),
        ("SmartEncoded", "true"),
    ]


@pytest.mark.parametrize("name", ["petstore.yaml", "twilio.json"])
async def test_every_real_operation_reaches_its_own_route(backend, name):
    source = real_data(f"openapi/{name}")
    api = load(backend, source)
    tools = await tools_of(api)
    for listed in (each for each in list_operations(source) if each.name in tools):
        names = {
            each: f"v{each}" for each in tools[listed.name].parameters["properties"] if f"{{{each}}}" in listed.path
        }
        await tools[listed.name].call(Context(identity=ANN, operation_id="op_1"), names)
        assert (backend.last.method, backend.last.path) == (listed.method, listed.path.format(**names))
    await api.close()
    assert len(backend.seen) == len(tools)
