import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx2

from yada.core.context import Context
from yada.core.errors import ConfigError
from yada.core.identity import Identity
from yada.core.text import digest
from yada.tools.base import Tool, Toolset, Visible
from yada.tools.credentials import Credentials, check_credentials
from yada.tools.discovery import BackendHealth
from yada.tools.mcp.catalog import Catalog, Helper, Policy
from yada.tools.mcp.server import Server
from yada.tools.mcp.sessions import Connect
from yada.tools.mcp.transports import over_http, over_stdio
from yada.tools.options import flags, positive, texts

# No doubled or final _, so that `name__tool` splits in only one way.
_NAME = re.compile(r"(?=.{1,24}$)[A-Za-z][A-Za-z0-9-]*(_[A-Za-z0-9-]+)*")


class MCP(Toolset):
    """An MCP server's tools, each named `{name}__{tool}`. Options name tools as the server does.

    Args:
        url: A Streamable HTTP endpoint. Each user has a session of their own.
        command: Instead of `url`, a program and its arguments, as a list or a line. One process serves all users, and
            is not told who they are.
        env: The process's whole environment, apart from PATH.
        cwd: The process's folder.
        name: Starts each tool's name. By default it is made from the address.
        include: The tools to expose, as names or globs.
        reads: Those that change nothing, and so need no approval. All others are writes.
        trust_hints: Also treat as reads the tools that the server marks read-only.
        atomic: The writes that have changed nothing when they report an error. From others, an error is uncertain.
        resources: Let the model list and read the server's resources.
        previews: For a write, the server's tool that previews it, or a function.
        receipts: For a write, the server's tool that says what became of it, or a function.
        credentials: How requests prove whom they act for. See `yada.tools.credentials`.
        visible: Who is offered these tools.
        authorize: Asked before every call.
        connect_seconds: For connecting and listing the tools.
        refresh_seconds: How long a list of tools is used before it is fetched again, in the background.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        command: str | Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        name: str | None = None,
        include: Sequence[str] = ("*",),
        reads: Sequence[str] = (),
        trust_hints: bool = False,
        atomic: Sequence[str] = (),
        resources: bool = False,
        previews: Mapping[str, Helper] | None = None,
        receipts: Mapping[str, Helper] | None = None,
        credentials: Credentials | None = None,
        visible: Visible | None = None,
        authorize: Callable[..., Any] | None = None,
        connect_seconds: float = 10,
        refresh_seconds: float = 30,
    ) -> None:
        positive("MCP", connect_seconds=connect_seconds, refresh_seconds=refresh_seconds)
        flags("MCP", trust_hints=trust_hints, resources=resources)
        if url and not (command or env or cwd):
            address, connect = _remote(url)
        elif command and not (url or credentials):
            address, connect = _local(command, env or {}, cwd)
        else:
            raise ConfigError("MCP: give either url, with any credentials, or command, with any env and cwd.")
        check_credentials(credentials, has_receipts=bool(receipts), prefix="MCP: ")
        self.name = f"mcp_{digest(address):.6}" if name is None else name
        if not _NAME.fullmatch(self.name):
            raise ConfigError(
                f'MCP: name must be up to 24 letters, digits, - or single _, such as "crm", not {name!r}.'
            )
        self.names = [f"{self.name}__*"]
        self.credentials, self._is_local = credentials, url is None
        policy = Policy(
            name=self.name,
            address=address,
            include=texts(include, "MCP: include"),
            reads=texts(reads, "MCP: reads"),
            atomic=texts(atomic, "MCP: atomic"),
            trust_hints=trust_hints,
            resources=resources,
            previews=previews or {},
            receipts=receipts or {},
            visible=visible,
            authorize=authorize,
        )
        health = BackendHealth(f"The MCP server {self.name}", connect_seconds, refresh_seconds)
        self._server = Server(connect, health, credentials, is_shared=self._is_local)
        self._catalog = Catalog(policy, self._server)

    async def open(self) -> None:
        if self._is_local:  # started now, so that the first run need not wait. Sharing it, no user is involved.
            await self.tools(Context(identity=Identity("yada"), purpose="list"))

    async def close(self) -> None:
        await self._server.close()

    async def tools(self, ctx: Context) -> Sequence[Tool]:
        listing = await self._server.listing(ctx)
        return [] if listing is None else self._catalog.tools(listing)


def _remote(url: str) -> tuple[str, Connect]:
    try:
        parsed = httpx2.URL(url)
    except (httpx2.InvalidURL, TypeError):
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ConfigError("MCP: url must start with http:// or https://. For a program, pass command=[...].")
    # The address is stored with each operation, and a password or a query may be a secret.
    address = str(parsed.copy_with(userinfo=b"", query=None))
    if parsed.query:
        address += f" {digest(parsed.query.decode()):.16}"
    tls = httpx2.create_ssl_context()  # the costly part of a client
    return address, lambda session: over_http(url, tls, session.upkeep)


def _local(command: str | Sequence[str], env: Mapping[str, str], cwd: str | Path | None) -> tuple[str, Connect]:
    try:
        program, *arguments = shlex.split(command) if isinstance(command, str) else texts(command, "MCP: command")
    except ValueError as error:
        raise ConfigError("MCP: command is blank or has an unclosed quote. Give it as a list.") from error
    if not isinstance(env, Mapping) or not all(isinstance(each, str) for pair in env.items() for each in pair):
        raise ConfigError('MCP: env must map names to strings, as in {"PORT": "8000"}.')
    # Without folders, which differ between the workers and releases of one deployment.
    address = f"{Path(program).name} {digest(arguments, dict(env)):.16}"
    env = {"PATH": os.environ.get("PATH", os.defpath), **env}
    folder = Path(cwd or ".").absolute()
    if not folder.is_dir():
        raise ConfigError(f"MCP: there is no folder {folder}. Correct cwd.")
    found = shutil.which(program if Path(program).name == program else folder / program, path=env["PATH"])
    if not found:
        raise ConfigError(f"MCP: the program {program!r:.60} was not found. Install it, or give its full path.")
    line = [str(Path(found).absolute()), *arguments]
    return address, lambda session: over_stdio(line, env, folder, session.retire)
