"""An action runs once, on what was meant, after an honest question, and says how it went."""

import json

import pytest
from playwright.sync_api import expect

from tests.helpers import TO_DEAD, Api, bodies, count


@pytest.fixture
def dead(leveret, channel):
    """Twelve dead letters of the queue `jobs`."""
    channel.queue_declare("dead")
    channel.queue_declare("jobs", arguments=TO_DEAD)
    for number in range(12):
        leveret.publish("", "jobs", f"job {number}", headers={"odd": number % 2})
        channel.basic_nack(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    leveret.wait_for("dead", 12)


def test_a_double_click_on_replay_replays_once_and_is_busy_meanwhile(ui, dead, channel):
    ui.enter("queues/%2F/dead?tab=messages")
    ui.press("Replay all")
    expect(ui.button("Cancel")).to_be_focused()
    ui.fill({"At most": "5"})
    ui.sees("5 messages would be replayed", "5 into jobs")
    held = []
    ui.page.route(
        "**/replay?",
        lambda route: (
            route.fallback() if "dry_run" in route.request.post_data else held.append(route)
        ),
    )
    ui.button("Replay").dblclick()
    expect(ui.button("Replay…")).to_be_disabled()
    ui.page.keyboard.press("Enter")
    ui.page.keyboard.press("Escape")
    ui.open("vhosts/elsewhere")
    ui.sees("dead in the virtual host /")
    held.pop().fallback()
    ui.is_told("5 messages replayed. 7 ready and 0 unacked are left.")
    assert (held, count(channel, "jobs")) == ([], 5)


def test_only_the_ticked_or_matching_messages_are_deleted_or_moved(ui, dead, leveret):
    ui.enter("queues/%2F/dead?tab=messages")
    for number in (2, 3):
        ui.main.get_by_label(f"Tick message {number}", exact=True).check()
    ui.press("Delete 2 ticked")
    ui.sees("in the virtual host /", "2 messages would be deleted")
    ui.press("Delete")
    ui.is_told("2 messages deleted")
    ui.fill({"Header": "odd", "Its value": "0"})
    expect(ui.messages).to_have_count(5)
    ui.press("Move all that match")
    ui.fill({"To the queue": "job"})
    ui.sees("There is no queue job.")
    ui.fill({"To the queue": "jobs"})
    ui.page.keyboard.press("Enter")
    ui.is_told("5 messages moved")
    assert bodies(leveret.peek("jobs")) == [b"job %d" % n for n in (0, 4, 6, 8, 10)]
    assert bodies(leveret.peek("dead")) == [b"job %d" % n for n in (3, 5, 7, 9, 11)]


def test_a_tick_whose_message_has_left_takes_no_other(ui, dead, leveret, channel):
    ui.enter("queues/%2F/dead?tab=messages")
    ui.main.get_by_label("Tick message 1", exact=True).check()
    channel.queue_delete("dead")
    channel.queue_declare("dead")
    leveret.publish("", "dead", b"newer")
    ui.comes_to_see("newer")
    ui.press("Delete 1 ticked")
    ui.sees("0 messages would be deleted")
    ui.press("Delete")
    ui.is_told("0 messages deleted")
    assert count(channel, "dead") == 1


def test_enter_publishes_nothing_and_a_publish_goes_once_to_its_queue(ui, leveret, channel):
    channel.queue_declare("jobs")
    ui.enter("exchanges/%2F/amq.default?tab=explain")
    ui.fill({"Routing key": "jobs"})
    ui.page.keyboard.press("Enter")
    ui.sees("It would reach jobs.")
    ui.follow("Publish")
    ui.sees("Delivery mode")
    ui.fill({"Routing key": "jobs"})
    ui.page.keyboard.press("Enter")
    ui.open("queues/%2F/jobs?tab=publish")
    ui.sees("It goes straight to the queue jobs")
    expect(ui.field("Routing key")).to_have_count(0)
    ui.fill({"Body": "once"})
    ui.follow("Summary", "Publish")
    ui.button("Publish").dblclick(delay=100)
    ui.sees("Published.")
    ui.page.keyboard.press("Enter")
    expect(ui.field("Body")).to_have_value("")
    ui.press("Fill in the same again")
    expect(ui.field("Body")).to_have_value("once")
    assert bodies(leveret.published) == [b"once"]


def test_a_question_names_the_vhost_and_the_unacked_and_starts_on_cancel(ui, dead, channel):
    for _ in range(3):
        channel.basic_get("dead")
    ui.enter("queues/%2F/dead")
    ui.press("Delete")
    ui.sees("dead in the virtual host /", "9 ready messages", "3 unacked messages")
    expect(ui.button("Cancel")).to_be_focused()
    ui.page.keyboard.press("Enter")
    expect(ui.dialog).to_be_hidden()
    ui.follow("Virtual hosts")
    ui.sees("Add a virtual host")
    ui.press("Delete")
    ui.sees("9 ready messages", "3 unacked messages", "2 queues")
    assert count(channel, "dead") == 9


def edit(ui, name, action="Edit"):
    ui.rows.filter(has_text=name).get_by_role("button", name=action).click()


def test_a_new_password_keeps_the_tags_and_the_login_and_reaches_no_other_user(ui, api, leveret):
    api.add_user("ann", "management,custom")
    ui.enter("users/%2F")
    edit(ui, "guest")
    ui.fill({"Password": "secret", "Password again": "secret"})
    ui.press("Save user")
    ui.is_told("Saved guest")
    edit(ui, "ann")
    expect(ui.field("Password")).to_have_value("")
    ui.dialog.get_by_label("policymaker").check()
    ui.press("Save user")
    ui.is_told("Saved ann")
    assert Api(leveret, "guest", "secret").get("whoami")["tags"] == ["administrator"]
    assert Api(leveret, "ann", "ann").get("whoami")["tags"] == [
        "policymaker",
        "management",
        "custom",
    ]
    ui.press("Add a user")
    ui.fill({"Name": "ann", "Password": "x", "Password again": "x"})
    ui.press("Save user")
    ui.sees("The broker already has one of that name.")


def test_the_last_administrator_can_be_neither_removed_nor_demoted(ui, api, tmp_path):
    api.put("users/locked", tags="administrator")
    ui.enter("users/%2F")
    edit(ui, "guest", "Remove")
    ui.press("Remove")
    ui.sees("no administrator who can log in")
    ui.press("Cancel")
    edit(ui, "guest")
    ui.dialog.get_by_label("administrator").uncheck()
    ui.press("Save user")
    ui.sees("no administrator who can log in")
    ui.press("Cancel")
    ui.follow("Definitions")
    file = tmp_path / "users.json"
    file.write_text(json.dumps({"users": [{"name": "guest", "password": "x", "tags": ""}]}))
    ui.field("File").set_input_files(file)
    ui.press("Check and import")
    ui.sees("It replaces the passwords and tags of guest.")
    ui.press("Import")
    ui.sees("no administrator who can log in")
    assert api.get("whoami")["tags"] == ["administrator"]


def test_a_policy_is_edited_from_its_values_and_asks_before_it_trims(ui, api, dead, channel):
    definition = {"dead-letter-exchange": "", "expires": 9**9, "expire-on-time": True}
    api.put("policies/%2F/cap", pattern="^dead$", priority=7, definition=definition)
    ui.enter("queues/%2F/dead")
    ui.follow("cap")
    ui.press("Edit")
    expect(ui.field("Dead-letter exchange")).to_have_value("amq.default")
    ui.fill({"Most messages": "10"})
    ui.sees("in the virtual host /", "may drop some of the 12 messages in dead")
    ui.dialog.get_by_label("Go ahead all the same").check()
    ui.fill({"Most messages": "1"})
    expect(ui.dialog.get_by_label("Go ahead all the same")).not_to_be_checked()
    ui.fill({"Most messages": "10"})
    expect(ui.button("Save policy")).to_be_disabled()
    ui.dialog.get_by_label("Go ahead all the same").check()
    ui.press("Save policy")
    ui.is_told("Saved the policy cap")
    saved = api.get("policies/%2F/cap")
    assert (saved["priority"], saved["definition"]) == (7, definition | {"max-length": 10})


def test_a_policy_that_would_take_over_is_part_of_the_question(ui, api, dead, channel):
    safe = {"dead-letter-exchange": "amq.fanout"}
    api.put("policies/%2F/safe", pattern="^dead$", priority=5, definition=safe)
    api.put("policies/%2F/tight", pattern="^dead", definition={"max-length": 1, "expires": 9**9})
    ui.enter("policies/%2F")
    warnings = "tight takes over", "12 messages in dead", "Left unused", "Dead letters of dead"
    edit(ui, "safe", "Remove")
    ui.sees(*warnings)
    expect(ui.button("Remove")).to_be_disabled()
    ui.press("Cancel")
    edit(ui, "safe")
    ui.fill({"Pattern": "^deadd$"})
    ui.sees(*warnings)
    ui.page.keyboard.press("Enter")
    ui.page.keyboard.press("Escape")
    ui.sees("Escape again discards what you typed.")
    assert count(channel, "dead") == 12


@pytest.mark.parametrize(
    ("address", "route", "body"),
    [
        ("users/%2F", "users/ann", {"password": "ann", "tags": ""}),
        (
            "users/%2F?tab=permissions",
            "permissions/%2F/ann",
            {"configure": "", "write": "", "read": ""},
        ),
        ("policies/%2F", "policies/%2F/ann", {"pattern": "^$", "definition": {"expires": 7}}),
    ],
    ids=["user", "permissions", "policy"],
)
def test_an_edit_does_not_undo_a_change_made_meanwhile(ui, api, address, route, body):
    api.add_user("ann", "administrator")
    api.put("policies/%2F/ann", pattern="^$", definition={"expires": 9})
    ui.enter(address)
    edit(ui, "ann")
    save = ui.dialog.get_by_role("button", name="Save")
    expect(save).to_be_enabled()
    api.put(route, **body)
    changed = api.get(route)
    for _ in range(2):
        save.click()
        ui.sees("Someone has changed it meanwhile.")
    assert api.get(route) == changed


def test_a_queue_s_form_has_named_fields_and_warns(ui, api):
    ui.enter("queues/%2F")
    ui.press("Add a queue")
    ui.field("Type").select_option("quorum")
    ui.fill({"Name": "added", "Delivery limit": "three", "Dead-letter exchange": "nowhere"})
    ui.add_pair("argument", 1, "x-mesage-ttl", "integer", "5")
    ui.sees("There is no exchange nowhere", "The broker does not know x-mesage-ttl")
    ui.press("Add queue")
    ui.sees("Delivery limit must be a whole number.")
    ui.fill({"Delivery limit": "3"})
    ui.press("Add queue")
    ui.is_told("Added the queue added")
    assert api.get("queues/%2F/added")["arguments"] == {
        "x-queue-type": "quorum",
        "x-delivery-limit": 3,
        "x-dead-letter-exchange": "nowhere",
        "x-mesage-ttl": 5,
    }
    ui.follow("added")
    ui.sees("That exchange does not exist, so they are dropped.")


def test_permissions_show_the_names_that_they_match(ui, api, channel):
    api.add_user("ann", patterns=None)
    for name in ("orders", "old-orders-2"):
        channel.queue_declare(name)
    ui.enter("users/%2F?tab=permissions")
    ui.press("Grant permissions")
    ui.field("User").select_option("ann")
    ui.fill({"Read": "orders", "Write": "("})
    ui.sees("is not anchored", "2 queues (old-orders-2, orders)", "Invalid regular expression")
    ui.fill({"Write": ""})
    ui.press("Save permissions")
    ui.is_told("Saved the permissions of ann")
    saved = api.get("permissions/%2F/ann")
    assert [saved[action] for action in ("configure", "write", "read")] == ["", "", "orders"]


def test_a_restricted_user_is_offered_only_what_is_allowed(ui, api, dead, channel):
    api.add_user("ann", "management", ("^$", "", "^dead$"))
    channel.queue_bind("dead", "amq.topic", "#")
    ui.log_in("queues/%2F/dead?tab=messages", "ann")
    actions = ui.main.get_by_role("button").filter(has_not_text="Open")
    tabs = ui.main.locator(".tabs a")
    expect(actions).to_have_text(["Purge", "Delete all"])
    expect(tabs).to_have_text(["Summary", "Messages", "Consumers", "Bindings"])
    ui.follow("Bindings")
    ui.sees("amq.topic")
    expect(actions).to_have_text(["Purge", "From", "Key"])
    ui.open("queues/%2F/jobs?tab=messages")
    expect(tabs).to_have_text(["Summary", "Consumers", "Bindings"])
    expect(actions).to_have_count(0)
    for section in ("Queues", "Exchanges", "Policies", "Virtual hosts"):
        ui.follow(section)
        expect(ui.page.locator("h1")).to_have_text(section)
        expect(actions.filter(has_text="Add")).to_have_count(0)
    expect(ui.page.get_by_role("link", name="Users")).to_have_count(0)
    ui.open("users/%2F")
    ui.sees("Your user has no tag that allows this.")


def test_the_keyboard_alone_finds_a_queue_and_replays_one_message(ui, dead, leveret):
    keys = ui.page.keyboard

    def tab_to(locator, step="Tab"):
        expect(locator).to_be_attached()
        for _ in range(60):
            if locator.evaluate("element => element === document.activeElement"):
                return
            keys.press(step)
        pytest.fail(f"Tab never reaches {locator}")

    def choose(locator, key="Enter", step="Tab"):
        tab_to(locator, step)
        keys.press(key)

    ui.open("")
    expect(ui.page.get_by_label("User")).to_be_focused()
    keys.type("guest")
    keys.press("Tab")
    keys.type("guest\n")
    choose(ui.page.get_by_role("link", name="Queues", exact=True))
    tab_to(ui.main.get_by_label("Filter by name"))
    keys.type("dea")
    expect(ui.rows).to_have_count(1)
    choose(ui.rows.get_by_role("link"))
    choose(ui.main.get_by_role("link", name="Messages"))
    choose(ui.main.get_by_label("Tick message 2", exact=True), "Space")
    choose(ui.button("Replay 1 ticked"), step="Shift+Tab")
    ui.sees("1 message would be replayed")
    choose(ui.button("Replay"), step="Shift+Tab")
    ui.is_told("1 message replayed")
    expect(ui.button("Replay all")).to_be_focused()
    assert bodies(leveret.peek("jobs")) == [b"job 1"]
