"""The address guard. No test here opens a socket or asks a DNS server."""

import socket
from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.webhooks.addresses import RefusedTarget, parse_target, resolve

PUBLIC = "93.184.215.14"


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """Answers by host name. Only numeric hosts reach the real resolver, which just parses them."""
    answers = {}
    parse_numeric = socket.getaddrinfo

    def look_up(host, port, *, type, flags=0):
        if host not in answers or flags & socket.AI_NUMERICHOST:
            return parse_numeric(host, port, type=type, flags=socket.AI_NUMERICHOST)
        return [(None, type, 0, "", (address, 0)) for address in answers[host]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("opened a socket"))
    return answers


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.10.10", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "255.255.255.255", "192.0.0.8", "198.18.0.1"),
        *("2130706433", "0x7f000001", "127.1", "127.0.0.1.", "localhost", "API.localhost."),
        *("[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[fec0::1]", "[ff02::1]", "[::10.0.0.1]"),
        *("[::ffff:10.0.0.1]", "[64:ff9b::a00:1]", "[2002:a00:1::]", "[2001:0:a00:1::]"),
    ],
)
def test_private_and_local_hosts_are_refused_however_they_are_spelled(host):
    with pytest.raises(RefusedTarget, match="private or local"):
        parse_target(f"https://{host}/hook")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ftp://example.com/", "must start with"),
        ("example.com/hook", "must start with"),
        ("https:///hook", "name a host"),
        ("https://user:pass@example.com/", "user name or password"),
        ("https://example.com:99999/", "port"),
        ("https://example.com/\r\nx: y", "not a valid URL"),
        ("https://a..b/", "not a valid URL"),
    ],
)
def test_malformed_urls_are_refused_with_the_cause(url, cause):
    with pytest.raises(RefusedTarget, match=cause):
        parse_target(url)


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:21f:cb07::1"])
def test_a_public_name_resolves_to_the_addresses_to_connect_to(dns, address):
    dns["hooks.example.com"] = [address]
    assert resolve(parse_target("https://hooks.example.com/in")) == [ip_address(address)]


def test_one_private_dns_answer_among_public_ones_is_refused_and_not_disclosed(dns):
    dns["hooks.example.com"] = [PUBLIC, "10.9.8.7"]
    with pytest.raises(RefusedTarget, match="private or local") as refusal:
        resolve(parse_target("https://hooks.example.com/in"))
    assert "10.9.8.7" not in str(refusal.value)


def test_an_unknown_host_is_named():
    with pytest.raises(RefusedTarget, match=r"nowhere\.example was not found"):
        resolve(parse_target("https://nowhere.example/"))


def test_the_operator_allows_by_name_or_range_and_nothing_more(dns, settings):
    settings.WEBHOOK_ALLOWED_HOSTS = ["CI.internal", " 10.1.0.0/16"]
    dns.update({"ci.internal": ["192.168.0.9"], "a.lan": ["10.1.2.3"], "b.lan": ["10.2.0.1"]})
    assert resolve(parse_target("http://ci.internal/")) == [ip_address("192.168.0.9")]
    assert resolve(parse_target("http://a.lan/")) == [ip_address("10.1.2.3")]
    for url in ("http://b.lan/", "http://192.168.0.9/"):
        with pytest.raises(RefusedTarget):
            resolve(parse_target(url))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from(["10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.168.0.0/16"]).flatmap(
        lambda network: st.ip_addresses(network=network)
    )
)
def test_no_spelling_of_a_private_address_passes(address: IPv4Address):
    octal = ".".join(f"0{part:o}" for part in address.packed)
    for host in (address, int(address), hex(int(address)), octal, f"[::ffff:{address}]"):
        with pytest.raises(RefusedTarget):
            parse_target(f"http://{host}/")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(max_size=30))
def test_any_text_is_accepted_or_refused_but_never_crashes(text):
    try:
        assert parse_target(f"https://{text}").scheme == "https"
    except RefusedTarget as refusal:
        assert str(refusal).endswith(".")
