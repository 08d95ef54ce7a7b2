"""Delivery is at least once, so a consumer must be able to see a message twice."""

import pika


class Ledger:
    def __init__(self):
        self.charges = {}

    def charge(self, properties, body):
        self.charges.setdefault(properties.message_id, int(body))


def test_a_payment_that_arrives_twice_is_charged_once(leveret):
    ledger = Ledger()
    with pika.BlockingConnection(pika.URLParameters(leveret.url)) as connection:
        channel = connection.channel()
        channel.queue_declare("payments", durable=True)
        deliveries = channel.consume("payments")
        leveret.publish("", "payments", "25", message_id="payment-1")

        ledger.charge(*next(deliveries)[1:])
        leveret.redeliver("payments")  # As if the ack had been lost.
        delivery, properties, body = next(deliveries)
        ledger.charge(properties, body)
        channel.basic_ack(delivery.delivery_tag)

        leveret.wait_until_idle()
    assert delivery.redelivered
    assert sum(ledger.charges.values()) == 25
