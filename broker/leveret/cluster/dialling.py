"""Opens hops to other nodes, with the certificate of the day, and says when it cannot."""

import logging
import ssl
from dataclasses import replace

from leveret.cluster import hop
from leveret.cluster.directory import Peer
from leveret.config.tls import Tls
from leveret.core.base.errors import StartupError
from leveret.net.tls import client_context, file_stamps

log = logging.getLogger("leveret")


class Dialler:
    def __init__(self, tls: Tls | None) -> None:
        self._tls = tls
        self._stamps = file_stamps(tls) if tls else []
        self._complaints: dict[str, str] = {}  # By node, so that a retry adds no line.
        try:
            self._context = _context_for(tls) if tls else None
        except OSError as error:
            raise StartupError(
                f"cluster.tls cannot use the files in ssl_options: {error}"
            ) from None

    async def dial(self, peer: Peer, secret: str) -> hop.Hop:
        """Raises OSError."""
        self._follow_renewal()
        try:
            link = await hop.dial(peer, secret, self._context)
        except OSError as error:
            complaint = f"{peer.name} at {peer.host}:{peer.port}: {str(error) or 'no answer'}"
            if self._complaints.get(peer.id) != complaint:
                self._complaints[peer.id] = complaint
                log.warning("cannot reach the node %s", complaint)
            raise
        self._complaints.pop(peer.id, None)
        return link

    def forget_all_but(self, peers: dict[str, Peer]) -> None:
        self._complaints = {key: text for key, text in self._complaints.items() if key in peers}

    def _follow_renewal(self) -> None:
        if self._tls and (stamps := file_stamps(self._tls)) != self._stamps:
            self._stamps = stamps
            try:
                self._context = _context_for(self._tls)
            except OSError as error:
                log.warning("cluster.tls keeps its old certificate for dialling: %s", error)


def _context_for(tls: Tls) -> ssl.SSLContext:
    context = client_context(replace(tls, verify=True))
    # Nodes go by address, and the cluster's secret proves who they are.
    context.check_hostname = False
    return context
