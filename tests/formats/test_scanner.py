"""The scanners against `json.loads`, `float` and `str.split`. FUZZ_ROUNDS makes a longer run."""

import json
import math
import os
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from detkit import InputError
from detkit.formats.parsing import json_scanner
from detkit.formats.parsing.json_columns import BOX, ID, NUMBER, SPAN, VALUE, Schema
from detkit.formats.parsing.json_scanner import FileText, Text, scan_list, scan_object
from detkit.formats.parsing.json_values import number_lists, strings
from detkit.formats.parsing.padded import padded
from detkit.formats.parsing.rows import Rows
from detkit.formats.sources import entry_of

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 3000))
SCHEMA = Schema(id=ID, score=NUMBER, bbox=BOX, name=VALUE, shape=SPAN)
TEXTS = ["", "a", "}, {", 'q"\\', "é猫😀", "\n\t/", "\udce9", "x" * 40, "007"]
DAMAGE = [
    *(bytes([each]) for each in b'{}[],:"\\ \n-+.e0\0\xff\xc3'),
    b"",
    b"null",
    b"\\u12",
    b"},{",
]


def number_text(rng):
    bits = struct.unpack("d", rng.randbytes(8))[0]
    return rng.choice(
        [
            repr(bits) if math.isfinite(bits) else "NaN",
            repr(rng.uniform(-700, 700)),
            repr(float(np.float32(rng.random()))),
            f"{rng.uniform(0, 700):.{rng.randrange(25)}f}",
            f"{rng.random():.{rng.randrange(20)}{rng.choice('eE')}}",
            f"{rng.randrange(10 ** rng.randrange(1, 22))}e{rng.randrange(-80, 80)}",
            rng.choice(
                ["0", "-0", "-0.0", "1E+2", "1e00001", "-Infinity", "0.000000000000000000001"]
            ),
        ]
    )


def document(rng):
    gap = rng.choice(["", " ", "\r\n\t "])

    def listed(parts, ends="[]"):
        return ends[0] + gap + f"{rng.choice(['', gap])},{gap}".join(parts) + gap + ends[1]

    def key(name):
        escaped = "".join(f"\\u{ord(each):04x}" if rng.random() < 0.02 else each for each in name)
        return f'"{escaped}"{rng.choice(["", gap])}:{gap}'

    def anything(depth=0):
        kind = rng.randrange(5 if depth < 3 else 3)
        if kind < 3:
            text = json.dumps(rng.choice(TEXTS), ensure_ascii=rng.random() < 0.5)
            return [number_text(rng), text, rng.choice(["true", "false", "null"])][kind]
        parts = [anything(depth + 1) for _ in range(rng.randrange(3))]
        return listed(parts) if kind == 3 else listed([key("id") + each for each in parts], "{}")

    def record():
        fields = [
            ("id", str(rng.choice([1, -5, 2**63 - 1, -(2**63) + 1, rng.randrange(10**12)]))),
            ("score", number_text(rng)),
            ("bbox", listed([number_text(rng) for _ in range(4)])),
        ]
        names = ["name", "shape", "scores", "i", "", "score"]
        fields += [(rng.choice(names), anything()) for _ in range(rng.choice([0, 0, 1, 3]))]
        if rng.random() < 0.3:
            rng.shuffle(fields)
        return listed([key(name) + value for name, value in fields], "{}")

    text = listed([record() for _ in range(rng.randrange(6))])
    if rng.random() < 0.3:
        members = [key("rows") + text, key("info") + anything(), key("more") + listed([record()])]
        text = listed(rng.sample(members, 3), "{}")
    return (gap + text + gap).encode(errors="surrogatepass")


def expected_columns(content):
    try:
        rows = json.loads(content)
    except ValueError:
        return None
    rows = rows.get("rows") if isinstance(rows, dict) else rows
    if not isinstance(rows, list) or not all(isinstance(each, dict) for each in rows):
        return None
    return {key: [each.get(key) for each in rows] for key in SCHEMA.wanted}


def check(records, expected):
    """Each column is the same, to the bit, or is refused for a value that it cannot have."""
    for key, read, is_plain in (
        ("id", records.ids, lambda each: type(each) is int and abs(each) < 2**63),
        ("score", records.numbers, lambda each: type(each) in (int, float)),
        (
            "bbox",
            records.numbers,
            lambda each: (
                type(each) is list and len(each) == 4 and {*map(type, each)} <= {int, float}
            ),
        ),
    ):
        if all(map(is_plain, expected[key])):
            want = np.array(expected[key], np.int64 if key == "id" else float)
            assert np.nan_to_num(read(key), nan=7).tobytes() == np.nan_to_num(want, nan=7).tobytes()
        elif any(each is None or isinstance(each, dict) for each in expected[key]):
            with pytest.raises(InputError):
                read(key)
    assert repr(records.values("name")) == repr(expected["name"])
    if records.text is not None:
        shapes = [json.loads(each or "null") for each in records.spans("shape").byte_rows()]
        assert repr(shapes) == repr(expected["shape"])


def test_json_gives_the_same_columns_or_a_refusal(monkeypatch, tmp_path):
    rng, outcomes = random.Random(int(os.environ.get("FUZZ_SEED", 0))), set()
    for _ in range(ROUNDS):
        content = bytearray(document(rng))
        for _ in range(rng.choice([0, 0, 1, 1, 3])):
            start = rng.randrange(len(content) + 1)
            content[start : start + rng.choice([0, 1, 1, 5, 10**4])] = rng.choice(DAMAGE)
        # Pieces this small put a cut between threads at every kind of place.
        monkeypatch.setattr(json_scanner, "PIECES_AT_ONCE", rng.choice([1, 8]))
        monkeypatch.setattr(
            json_scanner, "PIECE_BYTES", rng.choice([rng.randrange(20, 300), 10**6])
        )
        monkeypatch.setattr(json_scanner, "OVERLAP_BYTES", rng.randrange(1, 200))
        expected = expected_columns(content)
        try:
            text = Text(padded(content))
            if json_scanner.first_byte(text) == b"{":
                records = scan_object(text, {"rows": SCHEMA})[0].get("rows")
            elif b"\0" not in content[:4] and rng.random() < 0.3:
                (tmp_path / "a.json").write_bytes(content)
                records = scan_list(FileText(tmp_path / "a.json"), SCHEMA)
            else:
                records = scan_list(text, SCHEMA)
        except InputError:
            records = None
        assert (records is None) == (expected is None), content
        outcomes.add(records is None)
        if records is not None:
            check(records, expected)
    assert outcomes == {True, False}


def scanned_shapes(values):
    content = "[" + ",".join(f'{{"shape":{each}}}' for each in values) + "]"
    return scan_list(Text(padded(content.encode())), SCHEMA).spans("shape")


def test_floats_are_rounded_as_python_rounds_them():
    rng, texts = random.Random(0), []
    for _ in range(5 * ROUNDS):
        value = math.ldexp(rng.random() + 0.5, rng.randrange(-200, 200))
        texts += [repr(value), number_text(rng)]
        # Exactly between two floats, in 19 digits or fewer, and one digit to either side.
        halfway = Fraction(2 * rng.randrange(2**52, 2**53) + 1) * Fraction(2) ** rng.randrange(
            -3, 10
        )
        digits, power = (int(halfway * 1000), -3) if halfway.denominator > 1 else (int(halfway), 0)
        texts += [f"{digits + step}e{power}" for step in (-1, 0, 1)]
    texts = [each for each in texts if each[-1].isdigit()]
    values, _ = number_lists(scanned_shapes([f"[{','.join(texts)}]"]), np.arange(1), "shape")
    assert values.tobytes() == np.array(json.loads(f"[{','.join(texts)}]"), float).tobytes()


def test_lists_of_numbers_and_strings():
    spans = scanned_shapes(["[]", "[ 1 , 2 ]", "[[3],[ ], [4,5] ]", "[[]]"])
    values, lengths = number_lists(spans, np.arange(4), "shape")
    assert (values.tolist(), [each.tolist() for each in lengths.rows()]) == (
        [1, 2, 3, 4, 5],
        [[], [2], [1, 0, 2], [0]],
    )
    for odd in ("[1,[2]]", "[[1],2]", '["1"]', "[[[1]]]", "5", "[null]"):
        with pytest.raises(InputError, match="record 1, shape"):
            number_lists(scanned_shapes(["[1]", odd]), np.arange(2), "shape")
    for texts in (['""', r'"a\\b"'], [r'"\u005c\/"', '"c"']):
        assert strings(scanned_shapes(texts)).byte_rows() == [
            json.loads(each).encode() for each in texts
        ]


def test_rows_are_split_and_read_as_python_does(tmp_path):
    rng = random.Random(0)
    words = [".5", "5.", "+1", "-", "1e", "1x", "cat", "é", "1e-3", "0005", "-.25E+2"]
    lines = [
        rng.choice(" \t\u00a0").join(
            rng.choice([*words, number_text(rng)]) for _ in range(rng.randrange(6))
        )
        for _ in range(ROUNDS)
    ]
    (tmp_path / "a.txt").write_bytes(
        "".join(each + rng.choice(["\n", "\r\n", "\r"]) for each in lines).encode()
    )
    rows, expected = (
        Rows([entry_of(tmp_path / "a.txt")]),
        [each.split() for each in lines if each.split()],
    )
    assert rows.words(0, rows.widths) == list(map(" ".join, expected))

    def value(word):
        try:
            return float(word) if word[-1] != "y" else math.nan
        except ValueError:
            return math.nan

    np.testing.assert_array_equal(rows.values, [value(word) for each in expected for word in each])
