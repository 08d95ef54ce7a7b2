from conformance.federation.sites import Site, until
from tests.helpers import Api


def test_federation_link_spans_nodes_and_follows_its_vhost(start):
    def links():
        return [(each["node"], each["status"]) for each in Api(first).get("federation-links")]

    first, second = start("a"), start("b")
    up, down = Site(first), Site(second)
    down.listen("q", "k")
    down.set_upstream("up", f"amqp:///{up.name}")
    down.set_policy()
    until(links, [("n@b", "running")])
    second.stop()
    up.send("k", b"kept")
    until(links, [("n@a", "running")])
    down.broker = first
    down.connect()
    assert down.bodies("q", 1) == [b"kept"]
    assert len(up.link_resources("queues")) == 1
