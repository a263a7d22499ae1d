"""uvicorn's HTTP protocol, extended with the client's uid."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pairsift.web.security.peer_uid import get_peer_uid


class PeerUidProtocol(HttpToolsProtocol):
    """Looks up the uid once per connection. Each request has it as `request.state.peer_uid`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        client, server = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        peer_uid = get_peer_uid(client[:2], server[:2]) if client and server else None
        # A new dict, because uvicorn shares `app_state` between connections.
        self.app_state = self.app_state | {"peer_uid": peer_uid}
