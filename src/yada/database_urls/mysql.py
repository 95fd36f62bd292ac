"""What a MySQL URL means to the driver."""

import re
import ssl
from collections import defaultdict
from functools import partial
from typing import Any

import sqlalchemy as sa

from yada.core.errors import ConfigError
from yada.database_urls.tls import advising, is_private

# From the least strict to the most, each with its spellings in other client libraries. Hosting services print them all.
_MODES = {
    "disabled": ("disabled", "disable", "false", "0"),
    "preferred": ("preferred", "prefer"),
    "required": ("required", "require", "skipverify", "acceptinvalidcerts", "rejectunauthorizedfalse"),
    "verify_ca": ("verifyca",),
    "verify_identity": ("verifyidentity", "verifyfull", "strict", "rejectunauthorizedtrue", "true", "1"),
}
_MODE_OPTIONS = "sslmode", "ssl", "tls", "usessl", "sslaccept"
# Each asks for a mode when it is on, and for nothing when it is off.
_SWITCHES = {
    "ssldisabled": "disabled",
    "requiressl": "verifyidentity",
    "sslverifycert": "verifyca",
    "sslverifyidentity": "verifyidentity",
    "sslcheckhostname": "verifyidentity",
}
_IGNORED = "charset", "reconnect", "parsetime", "servertimezone", "connectionlimit", "pooltimeout", "durability"

Options = dict[str, list[str]]

tls_advice = partial(advising, authority="ssl-ca", unverified="ssl-mode=REQUIRED", plain="ssl-mode=DISABLED")


def driver_options(url: sa.URL, label: str) -> dict[str, Any]:
    """PyMySQL's arguments for the URL's password and query. `label` starts an error's message."""
    options: Options = defaultdict(list)
    for name, values in url.normalized_query.items():
        options[_plain(name)] += values
    socket = _take(options, "unixsocket") or _take(options, "socket")
    default_mode = "preferred" if socket or is_private(url.host or "") else "verify_identity"
    arguments = {
        "password": (url.password or "").encode(),  # the driver would encode it as Latin-1
        "unix_socket": socket,
        **_tls(options, _mode(options, label) or default_mode, label),
    }
    if unknown := options.keys() - _IGNORED:
        raise ConfigError(f"{label} has the option {min(unknown)!r}, which Yada does not know. Remove it.")
    return arguments


def _tls(options: Options, mode: str, label: str) -> dict[str, Any]:
    ca, certificate, key = (_take(options, name) for name in ("sslca", "sslcert", "sslkey"))
    if mode == "disabled":
        return {"ssl_disabled": True}
    if mode == "preferred" and not (ca or certificate):
        return {}
    try:
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise ConfigError(f"{label} has an ssl-ca, ssl-cert or ssl-key file that cannot be used: {error}") from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes for itself would fail it
    # Anyone can get a certificate from one of the system's authorities, so with those only the name proves anything.
    context.check_hostname = mode == "verify_identity" or (mode == "verify_ca" and not ca)
    if not (ca or context.check_hostname):
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}  # given a context, the driver refuses a server that has no TLS


def _mode(options: Options, label: str) -> str | None:
    """The strictest of those asked for, if any."""
    asked = {_plain(value) for name in _MODE_OPTIONS for value in options.pop(name, ())}
    for name, mode in _SWITCHES.items():
        for value in map(_plain, options.pop(name, ())):
            if value not in ("false", "0", "no", "off"):
                asked.add(mode if value in ("true", "1", "yes", "on") else f"{name}={value}")
    if unknown := asked.difference(*_MODES.values()):
        raise ConfigError(f"{label} has the TLS mode {min(unknown)!r}. Use ssl-mode={'|'.join(_MODES)}.")
    return next((mode for mode in reversed(_MODES) if asked.intersection(_MODES[mode])), None)


def _take(options: Options, name: str) -> str | None:
    return options.pop(name)[-1] if name in options else None


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()
