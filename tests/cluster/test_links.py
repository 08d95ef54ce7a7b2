from tests.helpers import PERSISTENT, Api, connect
from tests.links.tools import put_shovel, reaches


def test_shovel_reaches_a_vhost_on_another_node_and_follows_its_own(start):
    def carries(body):
        with connect(first) as there, connect(first, vhost="shop") as here:
            here.channel().basic_publish("", "in", body, PERSISTENT)
            channel = there.channel()
            return next(channel.consume("out", auto_ack=True))[2] == body

    first, second = start("a"), start("b")
    Api(second).put("vhosts/shop")
    assert put_shovel(first, vhost="shop", src_uri="amqp:///shop")["node"] == "n@b"
    assert carries(b"across")
    second.stop()
    assert reaches(first, "running")["node"] == "n@a"
    assert carries(b"within")
