"""Which database hosts need verified TLS when their URL does not choose, and what to say when that fails."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_network

# Not `is_private`, which changes between Pythons and counts tunnels across the internet, such as 6to4.
_NETWORKS = [
    *map(ip_network, ("127.0.0.0/8", "0.0.0.0/32", "::1/128", "169.254.0.0/16", "fe80::/10")),
    *map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")),
]
_NAME = re.compile(r"[a-z0-9_-]+|([a-z0-9_-]+\.)*(localhost|localdomain|local|internal|svc|lan|test|home\.arpa)\.?")
_FAILURE = re.compile(
    r"certificate verify failed|does not match host name|server does not support SSL|SSL is required but"
)


def is_private(host: str) -> bool:
    """By its spelling alone, since whoever can intercept a connection can also forge a lookup."""
    if not host or host.startswith(("/", "@")):  # the default, or a Unix socket
        return True
    if (address := _address(host)) is not None:
        return any(address in network for network in _NETWORKS)
    return bool(_NAME.fullmatch(host.lower()))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # as the resolver reads it: 3221225985 has no dots, but is no name
    with suppress(ValueError):
        address = IPv6Address(host)
        return address.ipv4_mapped or address
    return None


@contextmanager
def advising(*, authority: str, unverified: str, plain: str) -> Iterator[None]:
    """Adds the remedy, in these options' words, to a driver's failure to get verified TLS."""
    try:
        yield
    except Exception as raised:
        error = getattr(raised, "orig", None) or raised
        if _FAILURE.search(str(error)):
            advice = (
                "A host that is not plainly local or private needs TLS and a valid certificate for its name, unless "
                f"the URL states a weaker mode. Give the provider's CA file as {authority}=PATH. Or, on a network "
                f"that you trust, use {unverified} (encrypted, not verified) or {plain} (plain text)."
            )
            error.args = (*error.args[:-1], f"{str(error.args[-1]).rstrip().rstrip('.')}. {advice}")
        raise
