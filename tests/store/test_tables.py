import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode.data import InputError
from actdecode.data.names import plain_name
from actdecode.store.tables import numbers, read_table, whole_numbers, write_table

CLEAN = 'name,onset\ncafé walk,0.5\n"sit, down",-12.25\n007,3\n'


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path, read_table(path, ["name", "onset"])


def column(tmp_path, cells):
    return read(tmp_path, "name;onset\n" + "".join(f"a;{cell}\n" for cell in cells))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("é ", "e\N{COMBINING ACUTE ACCENT}\N{NO-BREAK SPACE}"),
        CLEAN.replace("007", 'name,onset\n="007"').rstrip(),
        "My study, May\n\n" + CLEAN.replace("name,onset", " Name , ONSET"),
        "sep=;\nonset;name\n0,5;café walk\n\N{MINUS SIGN}12,25;sit, down\n3;007",
        "name\tonset\ncafé walk\t5E-01\nsit, down\t-12.25\n007\t3.0",
        'My study\n  name     onset \n"café walk"  0.5\n"sit, down"\t-12.25\n\n007 3 \n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    path, table = read(tmp_path, content)
    assert table["name"].tolist() == ["café walk", "sit, down", "007"]
    assert numbers(path, table, "onset").tolist() == [0.5, -12.25, 3]


@pytest.mark.parametrize("place", range(3))
def test_a_heading_may_be_wrapped_onto_two_lines(tmp_path, place):
    header, row = ["name", "onset"], ["walk", "2"]
    header.insert(place, '"Rating\n(1-5)"')
    row.insert(place, "4")
    _, table = read(tmp_path, f"My study\n{','.join(header)}\n{','.join(row)}\n")
    assert table.to_dict("index") == {4: {"name": "walk", "onset": "2", "rating_(1-5)": "4"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,start\na,1", "no column 'onset'"),
        ("name,onset,Name\na,1,b", "repeats 'name'"),
        ("name,onset\nsit, down,1", "line 2 has more cells"),
        ('onset,name\n1,a\n2,"b\n3,c\n', "line 3: a quote is never closed"),
        ("name onset\nsit down 1", "line 2 has 3 cells.* separated by spaces"),
        ("onset name more\n1 a b\n2 b", "line 3 has 2 cells.* separated by spaces"),
    ],
)
def test_a_broken_table_is_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("cells", [["0.5", "1,204"], ["980", "1,204"], ["0,5", "1.204"], ["1", "#DIV/0!"]])
def test_a_number_that_is_unclear_is_refused(tmp_path, cells):
    with pytest.raises(InputError, match="line 3: 'onset' is"):
        numbers(*column(tmp_path, cells), "onset")


@pytest.mark.parametrize("first", ["0,500", "12,345", "2,5", "n/a"])
def test_three_decimals_after_a_comma_are_read_where_nothing_suggests_thousands(tmp_path, first):
    assert numbers(*column(tmp_path, [first, "1,204"]), "onset")[1] == 1.204


def test_whole_numbers(tmp_path):
    np.testing.assert_array_equal(
        whole_numbers(*column(tmp_path, ["03", "4.0", "", "5,00"]), "onset"), [3, 4, -1, 5]
    )
    for cell in ("1,000", "1.5", "-1"):
        with pytest.raises(InputError, match="line 2"):
            whole_numbers(*column(tmp_path, [cell]), "onset")


def test_plain_names_join_only_what_is_the_same():
    assert plain_name("Sub-007") == plain_name("sub-7")
    assert plain_name("01") == plain_name("1.0") == plain_name("\N{FULLWIDTH DIGIT ONE}")
    assert len({plain_name(name) for name in ("1", "10", "100", "101", "11", "1.01", "1.1", "0")}) == 8


@given(
    st.lists(st.text("=+-@'\",;a1", min_size=1).filter(lambda text: not text.startswith('="')), min_size=1)
)
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("table") / "table.tsv"
    write_table(path, pd.DataFrame({"name": names, "onset": 1}))
    assert not any(line.removeprefix('"').startswith(tuple("=+-@")) for line in path.read_text().splitlines())
    assert read_table(path, ["name", "onset"])["name"].tolist() == names


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_gives_the_sheet_that_has_the_columns(tmp_path):
    rows = [["My study"], [], [None, " Name", "ONSET"], [None, "007", 0.1 + 0.2], [None, 12.0, 3, "a remark"]]
    table = read_table(workbook(tmp_path / "a.xlsx", notes=[["read me"]], data=rows), ["name", "onset"])
    assert table.to_dict("index") == {4: {"name": "007", "onset": "0.3"}, 5: {"name": "12", "onset": "3"}}
    with pytest.raises(InputError, match=r"several sheets .* 'one', 'two'"):
        read_table(workbook(tmp_path / "a.xlsx", one=rows, two=rows), ["name"])
    with pytest.raises(InputError, match="cell A2: its formula was never calculated"):
        read_table(workbook(tmp_path / "a.xlsx", one=[["name"], ["=1+1"]]), ["name"])


def test_the_real_sherlock_sheet(real_data):
    (path,) = real_data.glob("sherlock/*.xlsx")
    table = read_table(path, ["segment_number", "location"])
    assert numbers(path, table, "segment_number").tolist() == list(range(1, 1001))
    assert table.loc[2, ["name_-_all", "valence_-_rater_1"]].tolist() == ["Cartoon People in Costumes", "+"]


def test_an_outputs_suffix_matches_its_content(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "007"], "onset": [0.5, np.nan]})
    write_table(tmp_path / "a.xlsx", table)
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("=1+1", "s"), (0.5, "n")]
    assert read_table(tmp_path / "a.xlsx", ["name"])["name"].tolist() == ["=1+1", "007"]
    write_table(tmp_path / "a.json", table)
    assert json.loads((tmp_path / "a.json").read_text())[1] == {"name": "007", "onset": None}
    write_table(tmp_path / "plain", table)
    assert (tmp_path / "plain").read_text().startswith("name\tonset")
    with pytest.raises(InputError, match=r"cannot be saved as \.pkl"):
        write_table(tmp_path / "a.pkl", table)
