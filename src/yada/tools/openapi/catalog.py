"""The included operations of a document as tools, each write with the GET that previews it."""

import logging
from collections import Counter
from dataclasses import replace

from yada.core.errors import ConfigError
from yada.core.text import clean
from yada.tools.base import Visible, title_of
from yada.tools.external import portable_name
from yada.tools.openapi.assembly import HTTPTool, assemble, permission
from yada.tools.openapi.checks import check_fields, check_fixed, check_matches, check_read_settings
from yada.tools.openapi.document import Document, Inexpressible, Listed
from yada.tools.openapi.endpoints import endpoint_of
from yada.tools.openapi.marks import declares_page, declares_statuses, marks_of
from yada.tools.openapi.operation import Backend, HTTPOperation
from yada.tools.openapi.requests import Routes
from yada.tools.openapi.settings import EVERYTHING, Function, Options, Settings

log = logging.getLogger("yada.tools")

MAX_DESCRIPTION_CHARACTERS = 2_000
MAX_TITLE_CHARACTERS = 60


class Catalog:
    def __init__(
        self,
        document: Document,
        options: Options,
        backend: Backend,
        visible: Visible | None,
        authorize: Function | None,
    ) -> None:
        declared = [
            Listed(name, each.method, each.path, "", each.definition()) for name, each in options.endpoints.items()
        ]
        known = [*document.operations, *declared]
        check_matches("include", options.include, document.operations, document.unreadable_paths)
        check_matches("operations", options.operations, known, document.unreadable_paths)
        self._document, self._options, self._visible, self._authorize = document, options, visible, authorize
        self._backend = replace(backend, routes=Routes([*document.paths, *(each.path for each in declared)]))
        self._gets = {each.path: each for each in known if each.method == "GET"}
        self.skipped = dict(document.unreadable_paths)
        included = [each for each in document.operations if any(map(each.matches, options.include))] + declared
        built = self._build(included)
        check_fixed(options, {listed: tool.operation.endpoint for listed, tool in built.items()})
        check_fields(options, built, self._gets.values())
        self.tools = list(built.values())

    def _build(self, included: list[Listed]) -> dict[Listed, HTTPTool]:
        counts, built = Counter(each.name for each in included), {}
        for listed in included:
            try:
                if counts[listed.name] > 1:
                    raise Inexpressible("two operations have this name")
                built[listed] = self._tool(listed, self._gets.get(listed.path))
            except Inexpressible as reason:
                self.skipped[listed.name] = str(reason)
        for name, why in self.skipped.items():
            log.warning("The operation %s is left out: %s", name, why)
        return built

    def _tool(self, listed: Listed, get: Listed | None) -> HTTPTool:
        settings = self._options.settings_of(listed)
        operation = self._operation(listed, settings)
        if settings.is_write(listed.method):
            operation = self._write(listed, get, settings, operation)
        else:
            check_read_settings(listed.name, self._options.operations.get(listed.name, Settings()))
        parts = (str(listed.definition.get(key) or "").strip() for key in ("summary", "description"))
        description = clean("\n".join(dict.fromkeys(filter(None, parts)))[:MAX_DESCRIPTION_CHARACTERS])
        return assemble(operation, settings, description or operation.title, self._visible, self._authorize)

    def _operation(self, listed: Listed, settings: Settings) -> HTTPOperation:
        shared = {key: source for key, source in self._options.fixed.items() if key not in settings.fixed}
        sources = shared | settings.fixed
        return HTTPOperation(
            backend=self._backend,
            name=portable_name(listed.name),
            title=settings.title or _title(listed),
            endpoint=endpoint_of(self._document, listed, sources),
            sources=sources,
            fields=None if settings.fields == EVERYTHING else settings.fields,
        )

    def _write(self, listed: Listed, get: Listed | None, settings: Settings, write: HTTPOperation) -> HTTPOperation:
        write = replace(
            write, answers_with_page=declares_page(self._document, listed), answers_by_item=declares_statuses(listed)
        )
        is_automatic = listed.method in ("PUT", "PATCH", "DELETE") and not self._backend.previews_url
        if not (settings.preview == "get" or (get and is_automatic and not settings.preview)):
            return write
        get = get or replace(listed, name=f"GET {listed.path}", method="GET")
        if reader := self._reader(get, write):
            return replace(write, reader=reader, marks=marks_of(self._document, get, listed))
        if settings.preview == "get":
            raise ConfigError(
                f'operations.{listed.name}.preview is "get", but {get.name} is a write, or needs parameters that '
                "this write lacks or fixes differently. Give them under fixed, or choose another preview."
            )
        return write

    def _reader(self, get: Listed, write: HTTPOperation) -> HTTPOperation | None:
        """The GET of the same path, if it changes nothing and the write's arguments lead it to the same record."""
        own = self._options.settings_of(get)
        if own.writes:
            return None
        settings = Settings(fixed=own.fixed | dict(write.sources), fields=own.fields)
        try:
            reader, as_declared = (self._operation(get, each) for each in (settings, own))
        except Inexpressible:
            return None
        given = {(each.location, each.name) for each in write.endpoint.parameters}
        needed = {(each.location, each.name) for each in reader.endpoint.parameters if each.required and each.argument}
        only_its_own = reader.endpoint.fixed.keys() - write.endpoint.fixed.keys()
        if not needed <= given or only_its_own & given:
            return None
        try:
            return replace(reader, may_read=permission(as_declared, own, self._visible, self._authorize))
        except ConfigError as error:
            raise ConfigError(f"{error} It is asked because this GET previews {write.name}.") from None


def _title(listed: Listed) -> str:
    """A generated name, such as update_ticket_tickets__id__patch, makes a poor heading for a card."""
    summary = clean(str(listed.definition.get("summary") or "")).strip().removesuffix(".")
    return summary if 0 < len(summary) <= MAX_TITLE_CHARACTERS else title_of(listed.name)
