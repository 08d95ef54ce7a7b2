from leveret.net.connection import Connection
from leveret.protocols.resp.commands import COMMANDS
from leveret.protocols.resp.connection import RespConnection
from leveret.protocols.site import Site


def accept(site: Site) -> Connection:
    return RespConnection(site, COMMANDS)
