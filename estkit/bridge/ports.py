"""Narrows a socket that listens on every address to the addresses of one host.

TensorFlow's server ignores the host in its address, and a bound socket cannot be bound again. So
the socket gets a Linux packet filter (socket(7), SO_ATTACH_FILTER) that drops all the rest.
"""

from __future__ import annotations

import contextlib
import ctypes
import ipaddress
import os
import socket
import struct
from collections.abc import Collection, Iterator
from typing import TypeAlias

Address: TypeAlias = ipaddress.IPv4Address | ipaddress.IPv6Address

# From linux/filter.h.
_SO_ATTACH_FILTER = 26
_LOAD_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ETHER_TYPE, _IP_HEADER = -0x1000, -0x100000
_WHOLE_PACKET = 0xFFFFFFFF


def own_addresses(host: str) -> set[Address]:
    """Those of the host's addresses that are this machine's."""
    found = set()
    with contextlib.suppress(OSError, UnicodeError):
        for family, *_, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            with contextlib.suppress(OSError), socket.socket(family) as probe:
                probe.bind(address)
                found.add(_local_address(probe))
    return found


def wildcard_ports() -> set[int]:
    """The ports on which this process has a listener that is bound to every address."""
    return {each.getsockname()[1] for each in _sockets() if _local_address(each).is_unspecified}


def confine(port: int, addresses: Collection[Address]) -> None:
    """Lets this process's listener be reached only at these addresses."""
    instructions = _filter(addresses)
    memory = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(memory))
    for listener in _sockets():
        if listener.getsockname()[1] != port or not _local_address(listener).is_unspecified:
            continue
        listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
        if all(address.is_loopback for address in addresses):
            # A neighbour can send to 127.0.0.1 where route_localnet is on, as under Kubernetes.
            with contextlib.suppress(PermissionError):  # Before Linux 5.7, only root may.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        # Drop connections made before the filter was set. A task of the cluster reconnects.
        with contextlib.suppress(BlockingIOError):
            while True:
                listener.accept()[0].close()
    for connection in _sockets(listening=False):
        if connection.getsockname()[1] == port and _local_address(connection) not in addresses:
            with contextlib.suppress(OSError):  # It has closed meanwhile.
                connection.shutdown(socket.SHUT_RDWR)


def _filter(addresses: Collection[Address]) -> list[bytes]:
    """A classic BPF program that keeps a packet if its destination is one of `addresses`."""
    program = []
    for address in addresses:
        ether_type, destination = (0x0800, 16) if address.version == 4 else (0x86DD, 24)
        words = [(_ETHER_TYPE, ether_type)] + [
            (_IP_HEADER + destination + 4 * index, word)
            for index, (word,) in enumerate(struct.iter_unpack("!I", address.packed))
        ]
        for index, (offset, word) in enumerate(words):
            to_next_address = 2 * (len(words) - index) - 1
            program += [(_LOAD_WORD, 0, offset), (_JUMP_IF_EQUAL, to_next_address, word)]
        program.append((_RETURN, 0, _WHOLE_PACKET))
    program.append((_RETURN, 0, 0))
    return [struct.pack("HBBI", code, 0, skip, value % 2**32) for code, skip, value in program]


def _sockets(listening: bool = True) -> Iterator[socket.socket]:
    """A duplicate of each of this process's TCP listeners, or of each of its connections."""
    for name in os.listdir("/proc/self/fd"):
        try:
            # Closing a duplicate of a file would release the process's locks on it.
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            # With this flag Python leaves the blocking mode alone, which the original shares.
            each = socket.socket(type=socket.SOCK_NONBLOCK, fileno=os.dup(int(name)))
        except OSError:
            continue  # Another thread has closed it.
        with each:
            is_listening = bool(each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
            is_ip = each.family in (socket.AF_INET, socket.AF_INET6)
            if is_ip and each.proto == socket.IPPROTO_TCP and is_listening == listening:
                yield each


def _local_address(of: socket.socket) -> Address:
    address = ipaddress.ip_address(of.getsockname()[0].partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address
