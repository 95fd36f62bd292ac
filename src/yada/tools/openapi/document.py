"""An OpenAPI document: its operations, and references that stay inside it or its folder."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

import httpx2

from yada.core.errors import ConfigError, Unavailable
from yada.core.pointers import follow
from yada.loopback import UNPROXIED
from yada.tools.external import portable_name
from yada.tools.openapi.parsing import MAX_DOCUMENT_BYTES, parse

Source = str | os.PathLike[str] | Mapping[str, Any]
METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
MAX_REFERENCE_HOPS = 32


class Inexpressible(Exception):
    """Why one operation cannot be a tool."""


@dataclass(frozen=True)
class Listed:
    """An operation as its document names it."""

    name: str
    method: str
    path: str
    summary: str
    definition: Mapping[str, Any] = field(repr=False, compare=False)
    shared_parameters: Any = field(default=(), repr=False, compare=False)

    def matches(self, glob: str) -> bool:
        return self.name == glob or fnmatchcase(self.name, glob) or portable_name(self.name) == glob


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def list_operations(document: Source) -> list[Listed]:
    """The `name`, `method`, `path` and `summary` of each operation in a file, URL or dict."""
    return Document.load(document).operations


class Document:
    def __init__(self, root: Any, label: str = "The OpenAPI document", folder: Path | None = None) -> None:
        if not isinstance(root, Mapping) or not re.match(r"3\.[01](\.|$)", str(root.get("openapi"))):
            raise ConfigError(
                f"{label} is not OpenAPI 3.0 or 3.1: it needs a top-level `openapi: 3.x`. Convert Swagger 2.0 first."
            )
        if not isinstance(root.get("paths", {}), Mapping):
            raise ConfigError(f"{label}: `paths` must map each path to its operations.")
        self.is_3_0 = str(root["openapi"]).startswith("3.0")
        self._files, self._folder = {"": root}, folder
        self.unreadable_paths: dict[str, str] = {}
        self.paths: list[str] = [path for path in root.get("paths", {}) if not path.startswith("x-")]
        self.operations = [each for path in self.paths for each in self._operations_at(path, root["paths"][path])]

    @classmethod
    def load(cls, source: Source) -> Self:
        """Raises ConfigError for a bad document, and Unavailable if its server is down."""
        if isinstance(source, Mapping):
            return cls(source)
        file = None if is_url(source) else Path(source)
        label = f"The OpenAPI document {file or _public(str(source))}"
        try:
            root = parse(_read(file) if file else _fetch(str(source)))
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
            cause = f"{label} cannot be fetched ({status or type(error).__name__})."
            if isinstance(error, httpx2.InvalidURL) or (status and status < 500 and status not in (408, 429)):
                raise ConfigError(f"{cause} Give its exact URL, or save it as a file if it needs a sign-in.") from None
            raise Unavailable(f"{cause} Check that its server is up.") from None
        except OSError as error:
            raise ConfigError(f"{label} cannot be opened: {error.strerror}. Check the path.") from error
        except ValueError as error:
            raise ConfigError(f"{label} cannot be read as JSON or YAML in UTF-8: {error}.") from error
        return cls(root, label, file.resolve().parent if file else None)

    @cached_property
    def api_keys(self) -> set[tuple[str, str]]:
        """The location and lower-case name of each parameter that is a credential."""
        schemes = (self._files[""].get("components") or {}).get("securitySchemes") or {}
        keys = (scheme for scheme in map(self.resolve, schemes.values()) if scheme.get("type") == "apiKey")
        return {(key["in"], key["name"].lower()) for key in keys}

    def resolve(self, node: Any) -> Any:
        """What `node` stands for, if it is a reference."""
        for _ in range(MAX_REFERENCE_HOPS):
            if not (isinstance(node, Mapping) and "$ref" in node):
                return node
            node = self.target(node["$ref"])
        raise Inexpressible("its references go round in a circle")

    def target(self, reference: str) -> Any:
        file, _, pointer = reference.partition("#")
        node = self._file(unquote(file))
        try:
            return follow(node, pointer)
        except LookupError:
            raise Inexpressible(f"the reference {reference} leads nowhere") from None

    def _file(self, name: str) -> Any:
        if name not in self._files:
            file = self._folder and (self._folder / name).resolve()
            if not (self._folder and file and file.is_relative_to(self._folder)) or ":" in name:
                raise Inexpressible(f"it refers to {name}, outside the document's folder; bundle the document")
            try:
                self._files[name] = _rebased(parse(_read(file)), file.relative_to(self._folder))
            except (OSError, ValueError) as error:
                raise Inexpressible(f"it refers to {name}, which cannot be read: {error}") from error
        return self._files[name]

    def _operations_at(self, path: str, item: Any) -> list[Listed]:
        try:
            item = self.resolve(item)
            found = [(method, self.resolve(item[method])) for method in METHODS if method in item]
            return [
                Listed(
                    str(each.get("operationId") or "_".join([method, *re.findall(r"[A-Za-z0-9]+", path)])),
                    method.upper(),
                    path,
                    str(each.get("summary") or each.get("description") or "").strip().partition("\n")[0],
                    each,
                    item.get("parameters") or (),
                )
                for method, each in found
            ]
        except (Inexpressible, TypeError, AttributeError) as error:
            self.unreadable_paths[path] = str(error) if isinstance(error, Inexpressible) else "it is malformed"
            return []


def _rebased(node: Any, file: Path) -> Any:
    """A second file's content, with its references made relative to the document's folder."""
    if isinstance(node, list):
        return [_rebased(each, file) for each in node]
    if not isinstance(node, dict):
        return node
    rebased = {key: _rebased(value, file) for key, value in node.items()}
    if isinstance(reference := node.get("$ref"), str):
        other, _, pointer = reference.partition("#")
        rebased["$ref"] = f"{quote(os.path.normpath(file.parent / unquote(other) if other else file))}#{pointer}"
    return rebased


def _read(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_DOCUMENT_BYTES + 1)


def _fetch(url: str) -> bytes:
    content = bytearray()
    with httpx2.Client(timeout=10, mounts=UNPROXIED) as client, client.stream("GET", url) as response:
        for chunk in response.raise_for_status().iter_bytes():
            content += chunk
            if len(content) > MAX_DOCUMENT_BYTES:
                break
    return bytes(content)


def _public(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
