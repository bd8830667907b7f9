"""The URLs of the station's pages."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import psutil

from poseclock_devices.station.config import StationConfig

_VIRTUAL_INTERFACE_PREFIXES = ("docker", "br-", "veth", "virbr", "tun", "wg", "tailscale")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host.strip("[]"))
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return host.lower() == "localhost"


def get_network_url(config: StationConfig) -> str | None:
    """Return the base URL for other devices, or None if they cannot reach the station."""
    if config.url:
        return config.url.rstrip("/")
    if is_loopback(config.listen):
        return None
    host = next(iter(_list_local_addresses()), None) if config.listen in ("0.0.0.0", "::") else config.listen
    return host and _format_url(host, config.port)


def get_local_url(config: StationConfig) -> str:
    return _format_url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(config.listen, config.listen), config.port)


def build_links(config: StationConfig, keys: Mapping[Any, str]) -> dict[str, str]:
    url = get_network_url(config) or get_local_url(config)
    pages = {"tv": ("", "gym"), "phone": ("phone", "gym"), "owner": ("owner", "owner")}
    return {name: f"{url}/{page}?key={keys[role]}" for name, (page, role) in pages.items()}


def _format_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _list_local_addresses() -> list[str]:
    active_interfaces = {
        name
        for name, state in psutil.net_if_stats().items()
        if state.isup and not name.startswith(_VIRTUAL_INTERFACE_PREFIXES)
    }
    entries = (
        entry for name, addresses in psutil.net_if_addrs().items() if name in active_interfaces for entry in addresses
    )
    addresses = (
        entry.address for entry in entries if entry.family == socket.AF_INET and not is_loopback(entry.address)
    )
    return sorted(addresses, key=lambda address: ip_address(address).is_link_local)
