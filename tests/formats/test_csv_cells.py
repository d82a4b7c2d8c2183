"""The scanner of plain rows gives what Python's parser gives, or leaves the text to it."""

import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detkit.formats.parsing.csv_cells import Cells
from detkit.formats.parsing.csv_tables import find_header

CELLS = st.sampled_from(["", " ", "1", " -2.5e3\t", "1e999", ".", "é猫", "a b", "1 2", "x" * 300])
ODD = st.sampled_from(['"', "\r", "\0", "\xa0", ",", "\n"])


@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=2).map(",".join), max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.lists(ODD, max_size=1),
)
def test_against_the_standard_library(lines, ending, odd):
    body = ending.join(lines) + "".join(odd)
    cells = Cells.scanned(body, ",", 2, 1)
    if cells is None:
        assert odd
        return
    reader = csv.reader(io.StringIO(body, None))
    numbered = [(reader.line_num, list(map(str.strip, row))) for row in reader]
    rows = {line: row for line, row in numbered if any(row)}
    for each in (cells, Cells.of_rows(list(rows.values()), 2, list(rows))):
        assert each.lines.tolist() == list(rows)
        for column in range(2):
            texts, codes = each.distinct(column)
            expected = [row[column] for row in rows.values()]
            assert [texts[code] for code in codes] == expected
            values = [{"1": 1, "-2.5e3": -2500}.get(text, np.nan) for text in expected]
            np.testing.assert_array_equal(each.numbers(column), values)


def test_distinct_rows_stand_for_all():
    table = find_header("a,b,c\nx,1,p\ny,1,q\nx,1,r\nx,2,s\n", bool)
    rows, codes = table.distinct([0, 1])
    assert (rows.lines, codes.tolist()) == ([2, 3, 5], [0, 1, 0, 2])
