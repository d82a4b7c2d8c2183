"""XML without entities, and with its tags in lower case."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from detkit._core.errors import InputError

MAX_DEPTH = 1000
CAPITAL_TAG = re.compile(rb"</[a-z]*[A-Z]")


def parse_xml(content: bytes) -> Element:
    if b"<!ENTITY" in content or b"\0" in content[:4]:
        raise InputError("XML must be UTF-8 or the like, and must declare no entities")
    if (
        len(content) > 3 * MAX_DEPTH
        and content.count(b"<") > MAX_DEPTH
        and _depth(content) > MAX_DEPTH
    ):
        raise InputError(f"the XML is nested more than {MAX_DEPTH} deep")
    try:
        root = ElementTree.fromstring(content.removeprefix(b"\xef\xbb\xbf").lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"not valid XML in UTF-8: {error}") from None
    if CAPITAL_TAG.search(content):
        for element in root.iter():
            element.tag = element.tag.lower()
    return root


def _depth(content: bytes) -> int:
    text = np.frombuffer(content, np.uint8)
    after, before = text[1:][text[:-1] == ord("<")], np.flatnonzero(text[1:] == ord(">"))
    steps = np.where(after == ord("/"), -1, ~np.isin(after, list(b"?!")))
    is_empty_tag = before[text[before] == ord("/")]
    tags = np.searchsorted(np.flatnonzero(text[:-1] == ord("<")), is_empty_tag) - 1
    steps[tags[tags >= 0]] = 0
    return int(np.cumsum(steps).max(initial=0))
