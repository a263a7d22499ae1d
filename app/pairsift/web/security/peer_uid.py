"""Identifying the OS user at the client end of a loopback connection, with Linux's sock_diag(7)."""

import ipaddress
import os
import platform
import socket
import struct
import sys
from pathlib import Path

type SocketAddress = tuple[str, int]

NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
TCP_LISTEN = 10
ALL_BITS = 0xFFFFFFFF
# nlmsghdr, then inet_diag_req_v2: family, protocol, states, ports and addresses, interface, cookie.
REQUEST = struct.Struct("=IHH8x BB2xI 36sIII")
# nlmsghdr's type, then inet_diag_msg: state, uid, inode.
RESPONSE = struct.Struct("=4xH10x xB62xII")


def get_peer_uid(client: SocketAddress, server: SocketAddress) -> int | None:
    """Return the uid that owns the open socket from `client` to `server`, or None if the kernel does not tell."""
    if sys.platform != "linux":
        return None
    try:
        source, destination = _pack_host(client[0]), _pack_host(server[0])
        family = socket.AF_INET if len(source) == 4 else socket.AF_INET6
        socket_id = struct.pack("!HH16s16s", client[1], server[1], source, destination)
        header = REQUEST.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST
        request = REQUEST.pack(*header, family, socket.IPPROTO_TCP, ALL_BITS, socket_id, 0, ALL_BITS, ALL_BITS)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as netlink:
            netlink.send(request)
            # The kernel replies within send(), so this never blocks the event loop.
            message_type, state, uid, inode = RESPONSE.unpack_from(netlink.recv(8192, socket.MSG_DONTWAIT))
        # A closed socket has inode 0 and may report uid 0. With no such connection, the kernel returns any listener
        # on the client's port.
        if message_type != SOCK_DIAG_BY_FAMILY or inode == 0 or state == TCP_LISTEN or _is_unmapped_uid(uid):
            return None
    except OSError, ValueError, struct.error:
        return None
    return int(uid)


def is_process_uid(uid: int | None) -> bool:
    return uid is not None and uid == os.geteuid()


def can_identify_peers() -> bool:
    """Return whether a connection from the owner's browser would be attributed to the owner."""
    if "microsoft" in platform.release().lower():  # WSL relays a Windows browser's connections as root
        return False
    try:
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
            return is_process_uid(get_peer_uid(client.getsockname(), server.getsockname()))
    except OSError:
        return False


def _pack_host(host: str) -> bytes:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).packed


def _is_unmapped_uid(uid: int) -> bool:
    """In a user namespace, every user outside its map is reported as the overflow uid."""
    if uid != int(Path("/proc/sys/kernel/overflowuid").read_bytes()):
        return False
    return Path("/proc/self/uid_map").read_text("ascii").split() != ["0", "0", str(ALL_BITS)]
