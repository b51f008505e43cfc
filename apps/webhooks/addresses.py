"""Keeps webhooks out of the operator's own network."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx
from django.conf import settings

Address = IPv4Address | IPv6Address

_IPV6_UNICAST = ip_network("2000::/3")
# Tunnels to any IPv4 address, and reserved ranges that some releases of Python call global.
_NOT_PUBLIC = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")
]


class RefusedTarget(Exception):
    """A URL that webhooks may not be sent to. The text is fit to show its owner."""


def parse_target(url: str) -> httpx.URL:
    """Check all that can be known without asking DNS, whose answer may differ at each delivery."""
    try:
        target = httpx.URL(url)
        host = _host(target)
        host.encode("idna")  # what the resolver will do; it refuses empty and overlong labels
    except (httpx.InvalidURL, UnicodeError):
        raise RefusedTarget("This is not a valid URL.") from None
    if target.scheme not in ("http", "https") or not host:
        raise RefusedTarget("The URL must start with https:// or http:// and name a host.")
    if target.userinfo:
        raise RefusedTarget("The URL must not hold a user name or password.")
    if target.port is not None and not 0 < target.port < 2**16:
        raise RefusedTarget("The port must be between 1 and 65535.")
    try:
        addresses = _look_up(host, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        addresses = [IPv4Address("127.0.0.1")] if host.split(".")[-1] == "localhost" else []
    _require_allowed(host, addresses)
    return target


def resolve(target: httpx.URL) -> list[Address]:
    """The checked addresses of `target`. Connect to these, never to the name a second time."""
    host = _host(target)
    try:
        addresses = _look_up(host)
    except socket.gaierror:
        raise RefusedTarget(f"The host {host} was not found.") from None
    _require_allowed(host, addresses)
    return addresses


def _host(target: httpx.URL) -> str:
    return target.raw_host.decode("ascii").removesuffix(".")


def _look_up(host: str, flags: int = 0) -> list[Address]:
    answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    addresses = (ip_address(answer[4][0]) for answer in answers)
    return [getattr(address, "ipv4_mapped", None) or address for address in addresses]


def _require_allowed(host: str, addresses: list[Address]) -> None:
    allowed = [entry.strip().lower() for entry in settings.WEBHOOK_ALLOWED_HOSTS]
    if host in allowed:
        return
    for address in addresses:
        if not _is_public(address) and not any(_covers(entry, address) for entry in allowed):
            # The address stays unsaid, or the log would map the operator's internal DNS.
            raise RefusedTarget(
                f"The host {host} is private or local. "
                "An operator can allow it in SYSVEC_WEBHOOK_ALLOWED_HOSTS."
            )


def _is_public(address: Address) -> bool:
    if address.version == 6 and address not in _IPV6_UNICAST:
        return False
    reserved = any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not address.is_multicast and not reserved


def _covers(entry: str, address: Address) -> bool:
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:  # the entry is a host name
        return False
