"""Shovels and federation can be watched and managed, and no password is shown."""

from playwright.sync_api import expect

from tests.helpers import Api, bodies
from tests.links.tools import uri


def test_a_shovel_is_added_in_this_vhost_says_why_it_fails_and_keeps_its_password(
    ui, leveret, api, disk
):
    api.put("vhosts/shop")
    api.put("queues/shop/in", durable=True)
    leveret.publish("", "in", b"parcel", vhost="shop")
    far = uri(disk, "ann:s3cret")
    ui.enter("links/shop")
    ui.press("Add a shovel")
    ui.fill({"Name": "out", "Destination": far, "From the queue": "in", "To the queue": "there"})
    ui.press("Save shovel")
    ui.comes_to_see("terminated")
    ui.sees("Login was refused")
    ui.follow("Overview", "1 link is held up")
    ui.press("Edit")
    expect(ui.field("Destination")).to_have_value(uri(disk, "ann:*****"))
    ui.fill({"Prefetch": "7"})
    ui.press("Save shovel")
    ui.is_told("Saved the shovel out")
    value = api.get("parameters/shovel/shop/out")["value"]
    assert (value["dest-uri"], value["src-prefetch-count"]) == (far, 7)
    Api(disk).add_user("ann")
    Api(disk).put("users/ann", password="s3cret")
    ui.press("Restart", "Restart")
    ui.comes_to_see("running")
    assert bodies(disk.wait_for("there")) == [b"parcel"]
    assert "s3cret" not in ui.page.content()
    ui.press("Remove", "Remove")
    ui.comes_to_see("There are no shovels.")


def test_a_shovel_is_given_an_address_of_amqp_1(ui, leveret):
    ui.enter("links/%2F")
    ui.press("Add a shovel")
    ui.field("Destination protocol").select_option("amqp10")
    ui.fill({"Name": "out", "Destination": uri(leveret), "From the queue": "in"})
    ui.fill({"To the address, for amqp10": "/exchanges/amq.fanout"})
    ui.press("Save shovel")
    ui.comes_to_see("running")
    ui.sees("address /exchanges/amq.fanout")


def test_an_upstream_and_a_policy_make_a_federation_link(ui, api, disk):
    api.add_user("ann", "policymaker")
    ui.log_in("links/%2F?tab=federation", "ann")
    ui.press("Add an upstream")
    ui.fill({"Name": "hub", "Address": uri(disk)})
    ui.press("Save upstream")
    ui.is_told("Saved the upstream hub")
    ui.follow("policy")
    ui.press("Add a policy")
    ui.fill({"Name": "shared", "Pattern": r"^amq\.topic$", "Federate from the upstream": "hub"})
    ui.field("Applies to").select_option("exchanges")
    ui.sees("1 exchange (amq.topic)")
    ui.press("Save policy")
    ui.is_told("Saved the policy")
    ui.follow("Links", "Federation")
    ui.comes_to_see("running")
    expect(ui.button("Restart")).to_have_count(0)
    assert "guest" not in ui.main.inner_text()
