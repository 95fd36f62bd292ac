"""What `yada init` writes. `python` and `openapi` hold the templates of its two forms."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from sqlalchemy import URL

from yada.cli.loading import check_model_options
from yada.cli.starter.requirement import requirement_files
from yada.core.errors import ConfigError
from yada.core.text import reveal
from yada.database_urls import parse
from yada.providers import provider_for
from yada.providers.wire import WireProvider
from yada.tools.external import portable_name
from yada.tools.openapi.document import is_url, list_operations

NO_CODE_MODEL = "anthropic:claude-sonnet-5-6"  # no script could know somebody else's API

_URL_WITH_LOGIN = re.compile(r"\s*https?://[^/?#]*@", re.IGNORECASE)


def render(
    folder: Path, *, openapi: str | None, model: str | None, base_url: str | None, store: str
) -> dict[str, bytes]:
    """The files by their paths in `folder`."""
    check_model_options(model, base_url)
    if any(_URL_WITH_LOGIN.match(each or "") for each in (openapi, base_url)):
        raise ConfigError(
            "A login in --openapi or --base-url would end up in files that get committed. "
            "Leave it out, and download the document if it needs one."
        )
    model = model or (openapi and NO_CODE_MODEL)
    kind, url = parse(store, "--store")
    extras, store_file = [] if kind == "sqlite" else [kind], _relative_file(url)
    has_password = bool(url.password) or any("pass" in name for name in url.query)  # also passwd and sslpassword
    values = {
        "model": model,
        "base_url": base_url,
        "key_variable": model and _key_variable(model, base_url),
        "needs_driver": bool(extras),
        "store": None if has_password else store.strip(),  # a password does not belong in a file that gets committed
        "store_file": None if has_password else store_file,
        "store_query": f"?{urlencode(url.query, doseq=True)}" if url.query else "",
        "document": openapi and _seen_from(folder, openapi),
        "operations": list_operations(openapi) if openapi else [],
    }
    if openapi and not values["operations"]:
        raise ConfigError("The OpenAPI document has no operations. Check that it is the right file.")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("openapi" if openapi else "python")),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.filters |= {
        "quoted": lambda text: json.dumps(text, ensure_ascii=False),  # the same in Python and in TOML
        "unexpanded": lambda text: text.replace("${", "$${"),
        "one_line": lambda text: reveal(text, spell=lambda _: " ")[:90].rstrip(),
        "tool_name": portable_name,
    }
    files = {
        name.removesuffix(".jinja"): templates.get_template(name).render(values).encode()
        for name in templates.list_templates(["jinja"])
        if not (model and name == "script.py.jinja")
    }
    files[".gitignore"] = b".venv/\n__pycache__/\n*.db\n*.db-*\n"
    return files | requirement_files(extras)


def _seen_from(folder: Path, document: str) -> str:
    """Links are resolved, because `..` leads out of a link's target and not back to the link."""
    return (
        document if is_url(document) else Path(os.path.relpath(Path(document).resolve(), folder.resolve())).as_posix()
    )


def _key_variable(model: str, base_url: str | None) -> str | None:
    """Where the model's key goes, if it needs one. This also finds a mistake in its name."""
    provider = provider_for(model, base_url=base_url)
    if isinstance(provider, WireProvider) and provider.needs_key and not base_url:
        return next(iter(provider.key_variables), None)
    return None


def _relative_file(store: URL) -> str | None:
    """A SQLite file that would otherwise be looked for in the working folder."""
    if store.get_backend_name() != "sqlite":
        return None
    if store.database in (None, "", ":memory:"):
        raise ConfigError("--store must name a SQLite file, as in sqlite:///yada.db.")
    return None if Path(str(store.database)).expanduser().is_absolute() else store.database


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes nothing if any of them exists."""
    paths = {folder / name: content for name, content in files.items()}
    blocking = {parent for path in paths for parent in path.parents if os.path.lexists(parent) and not parent.is_dir()}
    if taken := sorted(blocking | set(filter(os.path.lexists, paths))):
        raise ConfigError(f"Nothing was written, because these exist: {', '.join(map(str, taken))}. Name a new folder.")
    try:
        for path, content in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
    except OSError as error:
        raise ConfigError(f"{error.filename} cannot be written: {error.strerror}. Name another folder.") from error
