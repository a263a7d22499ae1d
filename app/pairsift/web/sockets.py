"""The listening socket. It is bound first, so that a port conflict fails fast and early requests are queued."""

import errno
import ipaddress
import socket

from pairsift.errors import UserError

BACKLOG = 512


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise UserError(f"Port {port} on {host} {cause}. Choose another with --port or --host.") from error
    # Accepted connections inherit TCP_NODELAY; asyncio sets it only on its own sockets. Without it, replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket, external: bool = False) -> str:
    """A wildcard address is replaced by the host name if `external`, otherwise by the loopback address."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname() if external else "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
