"""Sends requests on the link to /management."""

from conformance.amqp1.client import message


class Manager:
    def __init__(self, client):
        self.client = client
        pair = {"link_name": "pair", "properties": {"paired": True}, "snd_settle_mode": 1}
        self._requests = client.sender("/management", **pair)
        self.replies = client.receiver("/management", 10_000, **pair)

    def send(self, method, target, body=None):
        request = message(body, message_id="m", to=target, subject=method, reply_to="$me")
        if isinstance(body, bytes):  # As a value, not as data.
            request = request.replace(b"\x00\x53\x75", b"\x00\x53\x77")
        self._requests.send(request, settled=True)

    def __call__(self, *request):
        self.send(*request)
        reply = self.replies.receive()
        assert reply.properties.correlation_id == "m"
        assert reply.application == {"http:response": "1.1"}
        return int(reply.properties.subject), reply.body
