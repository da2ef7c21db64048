import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

from bench.core.errors import InputError
from bench.data import files
from bench.data.tables.reading import read_table

DATA = Path(__file__).parents[4] / "shared" / "data"
CLEAN = "seed,é,b\n0,0.5,1.25\n1,-2,1500\n2,0.125,3\n"
COLUMNS = {"seed": [0, 1, 2], "é": [0.5, -2, 0.125], "b": [1.25, 1500, 3]}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
BY_SEED = {str(record["seed"]): {"é": record["é"], "b": record["b"]} for record in RECORDS}

SPELLINGS = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "latin-1")},
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " \u00a0 "),
    "spaced commas": "my three scores\n" + CLEAN.replace(",", " , "),
    "decimal commas": SEMICOLONS,
    "decimal commas between spaces": SEMICOLONS.replace(";", " "),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', SEMICOLONS).replace(";", ","),
    "stated separator": "sep=;\n" + SEMICOLONS,
    "thousands": SEMICOLONS.replace("1500", "1.500,0"),
    "typeset": CLEAN.replace("-2", "−2").replace("1500", "1\u202f500"),
    "titles": "Scores, final,,\nRuns,3,\n,,\n" + CLEAN,
    "comments": '# a "quote, left open\n' + CLEAN.replace("\n1,", "\n# again\n\n1,") + "Made on day 3\n",
    "row numbers without a name": CLEAN.replace("seed,", "").replace(",", " "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()) + ",,,,,\n",
    "letter case": CLEAN.upper(),
    "names after a sign": "#" + CLEAN,
    "markdown": "```\n|seed|é|b|\n|---|--:|---|\n|0|0.5|1.25|\n|1|-2|1500|\n|2|0.125|3|\n```\n",
    "json records": json.dumps(RECORDS),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json columns": json.dumps(COLUMNS),
    "json wrapped": json.dumps({"name": "x", "runs": RECORDS}, indent=1),
    "json split": json.dumps({"columns": list(COLUMNS), "data": [list(row.values()) for row in RECORDS]}),
}
NEED_THE_NAMES = {
    "json by seed": json.dumps(BY_SEED),
    "json by arm": json.dumps({name: dict(enumerate(values)) for name, values in COLUMNS.items()}),
    "two header rows": "run,loss,loss\n" + CLEAN,
}


@pytest.fixture
def read(tmp_path):
    def read(content, *expected, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, expected, **options)

    return read


def assert_is_the_sample(table):
    assert table.numbers("é").tolist() == COLUMNS["é"]
    assert table.numbers("b").tolist() == COLUMNS["b"]


@pytest.mark.parametrize("name", SPELLINGS | NEED_THE_NAMES)
def test_every_spelling_gives_the_same_table(read, name):
    assert_is_the_sample(read((SPELLINGS | NEED_THE_NAMES)[name], "é", "b"))
    if name in SPELLINGS:
        assert_is_the_sample(read(SPELLINGS[name]))


@pytest.mark.parametrize("separator", ", ")
def test_names_in_a_comment_are_read_if_they_are_asked_for_or_their_row_is_given(read, separator):
    text = "# by savetxt\n# " + CLEAN.replace(",", separator)
    assert_is_the_sample(read(text, "é", "b"))
    assert read(text, "column2").header == 0
    table = read(text, header=2)
    assert (table.names, table.rows.tolist()) == (tuple(COLUMNS), [3, 4, 5])
    assert_is_the_sample(table)


def test_a_nested_field_is_named_by_its_path(read):
    table = read(json.dumps([{"metrics": record} for record in RECORDS]), "metrics.b")
    assert table.numbers("metrics.b").tolist() == COLUMNS["b"]
    with pytest.raises(InputError, match=r"metrics\.b"):
        table.numbers("b")


def test_rows_keep_their_line_numbers_and_omissions_are_named(read):
    table = read('title\n\na,b\n1,"two\n# lines"\n# 2,x\n3,y\nThe end\n')
    assert table.rows.tolist() == [4, 7]
    assert table.texts("b").tolist() == ["two\n# lines", "y"]
    assert table.left_out == ("Left out row 6: a comment.", "Left out row 8: text below the table.")


def test_files_without_names_with_numeric_names_or_with_one_column(read):
    assert read("1 2\n3 4\n").numbers("column2").tolist() == [2, 4]
    assert len(read("1,,\n3,4,5\n6,7,8\n")) == 3
    assert read("0.1,0.01\n1,2\n3,4\n", "0.1", "0.01").numbers("0.01").tolist() == [2, 4]
    assert read("value\n1,5\n2,25\n").numbers("value").tolist() == [1.5, 2.25]


@pytest.mark.parametrize("name", ["Total sales", "sales"])
@pytest.mark.parametrize("mark", ".,")
def test_one_column_is_not_split(read, name, mark):
    assert read(f"{name}\n1{mark}5\n2{mark}25\n").numbers(name).tolist() == [1.5, 2.25]


def test_a_title_as_wide_as_the_table(read):
    assert read("Station,Oslo\nt,y\n1,2\n3,4\n", "y").names == ("t", "y")
    assert read("Trees, 2nd list\n\nname,city,fate\noak,Oslo,keep\nelm,Rome,fell\n").header == 3
    assert read("Sales\ny\n1\n2\n", "y").numbers("y").tolist() == [1, 2]


def test_the_account_names_the_layout_and_all_that_was_left_out(read):
    account = read("Scores\n\na;b\n1;2\n# later\n3;4\n").account
    for fact in ("2 rows", "2 columns", "';'", "header in row 3", "row 1: above", "row 5: a comment"):
        assert fact in account
    assert "\n" not in account


def test_a_name_is_never_looked_for_among_the_data(read):
    table = read("spam,words\nspam,24\nham,10\nspam,7\n", "spam")
    assert (table.names, len(table)) == (("spam", "words"), 3)
    with pytest.raises(InputError, match=r"no header.*`header`"):  # a class, which occurs again below
        read("5.5,1\n4.5,0\n3.5,1\n", "1").numbers("1")
    assert read("0,1\n0.5,1\n1.5,0\n", "1").numbers("1").tolist() == [1, 0]  # as pandas numbers columns


def test_a_first_row_of_words_that_all_occur_again_is_asked_about(read):
    text = "oak,keep\nelm,fell\noak,keep\nelm,keep\n"
    with pytest.raises(InputError, match=r"row 1.*`header`"):
        read(text, "keep")
    assert read(text, header=False).texts("column2").tolist() == ["keep", "fell", "keep", "keep"]
    assert read(text, header=True).texts("keep").tolist() == ["fell", "keep", "keep"]


def test_options_overrule_the_header_and_the_separator(read):
    assert read("Made by,me\nname,city\nAnn,Oslo\n", header=2).names == ("name", "city")
    assert read("1,2\n3,4\n5,6\n", header=True).names == ("1", "2")
    assert read("a:b\n1:2,5\n", separator=":").numbers("b").tolist() == [2.5]
    assert read("a b\tc d\n", separator="tab", header=False).cells.tolist() == [["a b", "c d"]]
    for options in ({"header": 0}, {"header": 9}, {"header": "top"}, {"separator": ";;"}):
        with pytest.raises(InputError, match=next(iter(options))):
            read(CLEAN, **options)


@pytest.mark.parametrize("separator", ", \t")
def test_row_names_as_r_writes_them_are_an_index(read, separator):
    table = read('"at","y"\n"3","1 May",0.5\n"8","2 May",1.5\n'.replace(",", separator))
    assert (table.index, table.texts("at")[0], table.numbers("y").tolist()) == (
        ("column1",),
        "1 May",
        [0.5, 1.5],
    )


@pytest.mark.parametrize("first", ["?,red,yes", "unknown,red,yes"])
def test_a_first_row_without_numbers_is_still_data(read, first):
    assert len(read(f"age,colour,y\n{first}\n31,red,no\n40,blue,yes\n", "y")) == 3


def test_missing_values_are_nan_and_percentages_fractions(read):
    table = read("a,b,c\n#N/A,50%,x\n1,,x\nna,25 %,x\n")
    np.testing.assert_equal(table.numbers("a"), [math.nan, 1, math.nan])
    np.testing.assert_equal(table.numbers("b"), [0.5, math.nan, 0.25])


def test_a_stated_decimal_mark_settles_the_doubt(read):
    assert read("a;b\n1;1,234\n", decimal=",").numbers("b").tolist() == [1.234]
    assert read("a;b\n1;1,234\n", decimal=".").numbers("b").tolist() == [1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1;1,234\n2;2,345\n", "row 2, column 'b': '1,234' could mean 1.234 or 1234"),
        ("a;b\n1;0,5\n2;1.234\n", "row 3, column 'b': '1.234' could mean"),
        ("a,b\n1,2\n2,about 3\n3,4\n", "row 3, column 'b': 'about 3' is not a number"),
        ("a,b\n1,1_0\n2,3\n3,4\n", "'1_0' is not a number"),
        ("a,b\n1,50%\n2,51\n", "row 3, column 'b': '51' has no percent sign"),
        ("a,b\n0,0,5\n1,0,4\n", "row 2: expected 2 fields, but found 3"),
        ("a,b,c\n1,2,3\n4,6\n7,8,9\n", "row 3: expected 3 fields, but found 2"),
        ("a,b\n1,2\nsecond day\n3,4\n", "row 3: expected 2 fields"),
        ('a,b,c\n1,2,"open\n3,4,x\n', "row 2: .* quotation mark"),
        ("a,b\n(V),[ms]\n1,2\n3,4\n", "row 2, column 'b'.*summary_rows"),
        ("a,b\n1,2\na,b\n3,4\n", "row 3, column 'b'.*summary_rows"),
        ('a,b,c\n1,2,3\n# so,"far\n4,5,6\n# good"\n7,8,9\n', "row 3: expected 3 fields"),
        ("\x1b[1ma,b\x1b[0m\n1,2\n", "coloured output"),
        ("a,b,b\n1,2,3\n", "2 columns named 'b'"),
        ("a,bb\n1,2\n", "Did you mean 'bb'"),
        ("a,b\n", "no rows of data"),
        (" \n", "is empty"),
        (b"\x89PNG\x00\x00\x01\x02abcdefgh", "binary data"),
        (b"PK\x03\x04junk", "not a workbook"),
        ('[{"b": 1}, {"b": ', "not valid JSON at line 1"),
        ('{"b": 1}\n"b": 2}\n{"b": 3}', "not valid JSON at line 2"),
        ('{"b": 1}\n{"b": 2}\n{"', "not valid JSON at line 3"),
        ('{"b": {"0": 1, "0": 2}}', "gives '0' twice"),
        ('{"b": 1}', "holds no table"),
    ],
)
def test_what_is_unclear_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content).numbers("b")


def test_files_that_cannot_be_read(tmp_path, read, monkeypatch):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(CLEAN)


def test_rows_beyond_the_first_block_are_read_and_checked(read):
    text = "a;b\n" + "".join(f"{row};{row},5\n" for row in range(6_000))
    np.testing.assert_equal(read(text).numbers("b"), np.arange(6_000) + 0.5)
    with pytest.raises(InputError, match="row 6002"):
        read(text + "1;2;3\n")


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data files are not beside this checkout")
def test_public_files_unedited():
    air = read_table(DATA / "AirQualityUCI.csv")
    assert (len(air), len(air.names), np.sum(air.numbers("T") == -200)) == (9357, 15, 366)
    assert len(read_table(DATA / "co2_mm_mlo.csv")) == 792
    tanks = read_table(DATA / "cascaded_tanks_dataBenchmark.csv")
    assert (len(tanks), np.isfinite(tanks.numbers("Ts")).sum()) == (1024, 1)
