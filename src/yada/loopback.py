"""The addresses of this machine. Plain HTTP to them is private only if no proxy carries it."""

from ipaddress import ip_address, ip_network

_NETWORKS = ("127.0.0.0/8", "[::1]/128", "0.0.0.0/32", "[::]/128")  # OLLAMA_HOST is often 0.0.0.0

UNPROXIED: dict[str, None] = {f"all://{each}": None for each in ("localhost", *_NETWORKS)}
"""The `mounts` of an httpx2 client that reaches them directly, whatever the environment says."""


def is_local(host: str) -> bool:
    try:
        return any(ip_address(host) in ip_network(each.replace("[", "").replace("]", "")) for each in _NETWORKS)
    except ValueError:
        return host == "localhost"
