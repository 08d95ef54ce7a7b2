import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.stomp.client import frame, read_head
from leveret.core.base.errors import FrameError
from leveret.core.base.properties import build_properties
from leveret.protocols.stomp import frames
from leveret.protocols.stomp.frames import Head, Splitter
from leveret.protocols.stomp.headers import lines_of, properties_of

AWKWARD = st.text("ac:nr\\\n\r é", max_size=8)
HEADERS = st.dictionaries(AWKWARD.filter(str.strip), AWKWARD, max_size=4)
BODIES = st.text("\0\n\ra", max_size=8).map(str.encode)
NOISE = st.sampled_from([b"", b"\n", b"\r\n", b"\0\n\n"])
SCRAPS = [b"SEND", b"\n", b"\n\n", b"\r", b"\0", b":", b"\\", b"a:b\n", b"content-length:", b"2"]


def split(data, step, max_size=1000):
    splitter, found = Splitter(max_size), []
    for at in range(0, len(data), step):
        splitter.add(data[at : at + step])
        while head := splitter.peek():
            headers = {name.decode(): value.decode() for name, value in head.headers.items()}
            found.append((head.command, headers, splitter.body))
            splitter.advance()
    return found


@settings(max_examples=60)
@given(st.lists(st.tuples(HEADERS, BODIES, NOISE, st.booleans()), max_size=4), st.integers(1, 40))
def test_frames_are_read_alike_however_they_are_cut(sent, step):
    data, expected = b"", []
    for headers, body, noise, has_returns in sent * 2:
        if b"\0" in body:
            headers = headers | {"content-length": str(len(body))}
        head = frame("SEND", b"", headers)[:-1]
        data += noise + (head.replace(b"\n", b"\r\n") if has_returns else head) + body + b"\0"
        expected.append((b"SEND", headers, body))
    assert split(data, 10**6) == split(data, step) == split(data, 1) == expected


@given(st.lists(st.sampled_from(SCRAPS), max_size=30).map(b"".join))
def test_nonsense_is_judged_alike_however_it_is_cut(data):
    def outcome(step):
        with contextlib.suppress(FrameError):
            return split(data, step, 24)

    assert outcome(1) == outcome(5) == outcome(1000)


@given(HEADERS)
def test_headers_survive_becoming_properties(headers):
    properties = properties_of(Head(frame("SEND", b"", headers)[:-1], False), None)
    assert properties.headers().to_dict() == headers
    assert read_head((b"M\n" + lines_of(properties.raw))[:-1]) == ("M", headers)


@given(st.dictionaries(st.text("a\0\n\r:\\", min_size=1), st.text("a\0\n\r:\\")), AWKWARD)
def test_no_property_ends_its_line_or_its_frame(headers, text):
    lines = lines_of(build_properties({"headers": headers, "type": text}).raw)
    assert b"\0" not in lines
    assert b"\r" not in lines
    assert lines.count(b"\n") == lines.count(b":") == 1 + sum(bool(k.strip()) for k in headers)


@given(st.lists(st.tuples(AWKWARD, BODIES), max_size=3))
def test_our_own_frames_are_found_again_for_websocket(sent):
    for text, body in sent:
        whole = frames.encode(b"M", {b"a": b"\ncontent-length:9" + text.encode()}, body)
        output = bytearray(b"\n" + whole + whole[:-1])
        assert frames.frame_end(output, 0) == 1
        assert frames.frame_end(output, 1) == 1 + len(whole)
        assert (
            frames.frame_end(output, 1 + len(whole)) == frames.frame_end(output, len(output)) == 0
        )


def test_first_of_two_headers_holds_and_a_colon_needs_no_escape():
    assert split(b"SEND\na:b:c\na:d\n\n\0", 99) == [(b"SEND", {"a": "b:c"}, b"")]


def test_stray_backslash_is_taken_only_where_the_standard_has_no_escapes():
    assert Head(b"SEND\na: C:\\temp\n\n", True).headers == {b"a": b"C:\\temp"}
    assert Head(b"CONNECT\npasscode:a\\\n\n", False).headers == {b"passcode": b"a\\"}
    with pytest.raises(FrameError, match="unknown escape"):
        Head(b"SEND\na:C:\\temp\n\n", False)
