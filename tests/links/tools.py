"""What the tests of links share."""

from urllib.parse import quote

from tests.helpers import Api, eventually


def uri(broker, login="guest:guest", rest=""):
    return f"amqp://{login}@127.0.0.1:{broker.port}{rest}"


def shovel_value(**settings):
    """From the local queue `in` to the local queue `out`. None leaves a setting out."""
    value = {"src_uri": "amqp://", "src_queue": "in", "dest_uri": "amqp://", "dest_queue": "out"}
    return {k.replace("_", "-"): v for k, v in (value | settings).items() if v is not None}


def put_shovel(broker, name="s", vhost="/", until="running", **settings):
    path = f"parameters/shovel/{quote(vhost, safe='')}/{name}"
    Api(broker).put(path, value=shovel_value(**settings))
    return until and reaches(broker, until, name)


def status(broker, name="s"):
    return next((each for each in Api(broker).get("shovels") if each["name"] == name), {})


def reaches(broker, state, name="s"):
    """Returns the shovel's status once it has this state. "gone" is for one that has none."""
    seen = []

    def is_there():
        seen.append(status(broker, name))
        return seen[-1].get("state", "gone") == state

    eventually(is_there, 20)
    return seen[-1]


def declare(broker, name, **arguments):
    named = {f"x-{key.replace('_', '-')}": value for key, value in arguments.items()}
    Api(broker).put(f"queues/%2F/{name}", durable=True, arguments=named)


def fill(broker, name, count, **properties):
    """Declares the queue if need be, and returns the bodies."""
    if not Api(broker).request("GET", f"queues/%2F/{name}").ok:
        declare(broker, name)
    sent = [b"%d" % number for number in range(count)]
    for body in sent:
        broker.publish("", name, body, delivery_mode=2, **properties)
    return sent


def held(broker, name):
    """How many are ready, and how many unacked."""
    return len(broker.peek(name)), len(broker.peek(name, state="unacked"))
