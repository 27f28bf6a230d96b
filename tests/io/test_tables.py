import gzip

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrfisher as mrf
from mrfisher.io import sources

TABLE = pd.DataFrame(
    {
        "plot": [f"Île {number}" for number in range(12)],
        "x": np.arange(12) % 4,
        "y": np.arange(12) // 4,
        "height": [1062.5, np.nan, *np.arange(10) * 150.25],
        "soil": ["grès", "loam, wet", "clay"] * 4,
    }
)


def as_map(path):
    points = geopandas.points_from_xy(TABLE.x, TABLE.y)
    geopandas.GeoDataFrame(TABLE.drop(columns=["x", "y"]), geometry=points, crs=32633).to_file(path)


def typed(prefix="", suffix="", **options):
    return lambda path: path.write_text(
        prefix + TABLE.to_csv(index=False, **options) + suffix, encoding="utf-8"
    )


WRITERS = {
    "cp1252.csv": lambda path: TABLE.to_csv(path, encoding="cp1252", sep=";", decimal=","),
    "utf16.txt": lambda path: TABLE.to_csv(path, encoding="utf-16", sep="\t", index=False),
    "t.csv.gz": TABLE.to_csv,
    "t.csv.xz": TABLE.to_csv,
    "r.txt": lambda path: TABLE.to_csv(path, sep=" ", index_label=False, na_rep="NA"),
    "titled.csv": typed('Survey of 2019\n# by "A, B\nYear,2019\n\n'),
    "total.csv": typed(suffix="Total,18,12,7823.75,\n"),
    "units.csv": lambda path: path.write_bytes(
        TABLE.to_csv(index=False).replace("\n", "\n,km,km,m,\n", 1).encode()
    ),
    "joined.csv": lambda path: path.write_bytes(
        (TABLE[:6].to_csv(index=False) + TABLE[6:].to_csv(index=False)).encode()
    ),
    "t.xlsx": lambda path: TABLE.to_excel(path, startrow=2, startcol=1),
    "t.parquet": lambda path: TABLE.set_index("plot").to_parquet(path),
    "polars.parquet": lambda path: pl.DataFrame(TABLE).write_parquet(path),
    "t.feather": TABLE.to_feather,
    "t.dta": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "t.gpkg": as_map,
    "t.shp": as_map,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    pd.testing.assert_frame_equal(
        mrf.read_table(tmp_path / name), TABLE, check_dtype=False, check_like=True
    )


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.csv").write_text(content, encoding="utf-8")
        return mrf.read_table(tmp_path / "t.csv", **options).to_dict("list")

    return read


@pytest.mark.parametrize("text, numbers", [
    ("a\tb\n1\t1,062.5\n2\t950\n3\t2,000\n", [1062.5, 950, 2000]),
    ("a;b\n1;1.062,5\n2;950\n3;2.000\n", [1062.5, 950, 2000]),
    ("a;b\n1;1 062\n2;950\n3;−2'000\n", [1062, 950, -2000]),
    ('a,b\n1,"1,000,000"\n2,"2,500"\n', [1e6, 2500]),
    ("a;b\n0,5;1,062\n2;950\n", [1.062, 950]),
    ("a,b\n1,1.062\n2,950\n", [1.062, 950]),
    ("a b\n0,5 1,25\n2,5 3\n", [1.25, 3]),
])  # fmt: skip
def test_separators_and_decimal_marks(read, text, numbers):
    assert read(text)["b"] == numbers


@pytest.mark.parametrize("text, message", [
    ("a\tb\n1\t1,062\n2\t950\n", "comma in '1,062' could be a decimal mark or separate thousands"),
    ("a;b\n1;1.062\n2;950\n", "point in '1.062' could be"),
    ("a;b\n1;1,062\n2;950\n", "comma in '1,062' could be"),
    ("a;b\n1;1.5\n2;2,5\n", "unclear which is the decimal mark"),
    ("plot,n\nP1,1\n# 2,0\nP3,1\n", "line 3 starts with #"),
    ('n,note\n1,"5 inch\n2,b\n3,c\n4,d"\n5,e\n', "line 2: a quotation mark"),
    ("a,b,a\n1,2,3\n", "two columns named 'a'"),
    ("1,2,3\n" + "1,5,2\n4,4,1\n" * 5, "could be a header or data"),
    ("a,b\n", "no rows"),
])  # fmt: skip
def test_an_ambiguous_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "names", ["1.1,1.2,2.1", "2019,2020,2021", "id,2019,2020", "id,1,2,3", "0,1,2,3,4,5,6,7"]
)
def test_a_header_of_numbers_is_no_row(read, names):
    scores = np.random.default_rng(0).integers(1, 6, (30, names.count(",") + 1))
    table = read(names + "\n" + "\n".join(",".join(map(str, row)) for row in scores))
    assert list(table) == names.split(",") and np.array_equal(list(table.values()), scores.T)


def test_ids_keep_their_spelling(read):
    text = f'a,b,c,d,e\n1_11,NA,9501.10,{10**20},"# 1"\n11_1,ZA,9501.1,{10**20 + 1},0x1F\n'
    assert read(text, text="C") == {
        "a": ["1_11", "11_1"],
        "b": ["NA", "ZA"],
        "c": ["9501.10", "9501.1"],
        "d": [str(10**20), str(10**20 + 1)],
        "e": ["# 1", "0x1F"],
    }


def test_a_workbook_with_several_sheets_needs_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        TABLE.to_excel(book, sheet_name="2019")
        TABLE[:5].to_excel(book, sheet_name="2020")
    with pytest.raises(ValueError, match="has the sheets 2019, 2020"):
        mrf.read_table(tmp_path / "t.xlsx")
    assert len(mrf.read_table(tmp_path / "t.xlsx:2020")) == 5


def test_compressed_text_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_TEXT_BYTES", 10**6)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    with pytest.raises(mrf.TooLargeError, match="past the limit"):
        mrf.read_table(tmp_path / "t.csv.gz")


@given(
    st.integers(2, 70),
    st.integers(2, 6),
    st.sampled_from([";,", ";.", ",.", "\t,", "\t.", " .", "|."]),
    st.sampled_from(["", "A title\n", "Survey, 2019\n\n"]),
    st.booleans(),
)
def test_random_tables_come_back(tmp_path_factory, rows, columns, marks, title, has_index):
    rng, path = np.random.default_rng(rows), tmp_path_factory.mktemp("t") / "t.txt"
    kinds = [rng.normal(size=rows), rng.integers(0, 2000, rows), rng.choice(["oak", "ash"], rows)]
    table = pd.DataFrame({f"name{i}": kinds[i % 3] for i in range(columns)})
    has_index &= marks[0] != " "
    path.write_text(title + table.to_csv(sep=marks[0], decimal=marks[1], index=has_index))
    pd.testing.assert_frame_equal(mrf.read_table(path), table)


@pytest.mark.parametrize("last", [
    "z,1,2.5,oak", "z,NA,-,NA", "z,1.5,1,oak", "z,1,2, oak", ",,,", "plot,n,height,tree",
    "z,1,x,oak",
    "# z,1,2,oak", "z,1,2", 'z,1,"2,5",oak', 'z,1,2,"oak\ny,1,2,ash',
])  # fmt: skip
def test_a_large_table_is_read_as_a_small_one_is(tmp_path, monkeypatch, last):
    rows = [f"p{i},{i % 7},{i / 4},{['oak', 'ash'][i % 2]}" for i in range(300)]
    (tmp_path / "t.csv").write_text(
        "\r\n".join(["Title", "plot,n,height,tree", *rows, last, *rows[:2]])
    )
    outcomes = []
    for opening in 400, 10**6:
        monkeypatch.setattr("mrfisher.io.tables._OPENING", opening)
        try:
            outcomes.append(mrf.read_table(tmp_path / "t.csv").to_json())
        except ValueError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("header, first, row", [
    ("site,present", "Plot 99,0", "Plot {0},{1}"),
    ("id,cover", "plotA,NA", "N{0}x,0.5"),
    ("site,conc", "A0,<0.5", "B{0},0.5"),
    ("name,party", "Ann,Green", "{2}{3},Lab"),
    ("site,forest", "p99,forest", "p{0},forest"),
    ("county,2019", "Kent,5", "{2}{3},{0}"),
    ("county,2019,2020", "Kent,1500,2700", "{2}{3},1{0}00,2{0}0"),
    ("id,0", "p99,0.5", "p{0},0.{0}"),
    ("id,1,2", "99,4,4", "{0},{1},3"),
    ("x,y,2020,2019", "9,9,1,1", "{0},{1},{1},3"),
    ("A,B,C", "A,B,B", "B,A,A"),
    ("# of birds,x,y", "3,9,9", "{1},{0},{0}"),
    ("n,address", '1,"1 High St\nKent,UK"', "{0},Essex"),
])  # fmt: skip
def test_the_header_is_found_and_no_row_is_lost(read, header, first, row):
    rows = [row.format(i, i % 2, "bcdfg"[i % 5], "aeiouy"[i // 5]) for i in range(30)]
    table = read("\n".join([header, first, *rows]))
    assert list(table) == header.split(",") and {len(own) for own in table.values()} == {31}


def test_row_names_of_r_beside_a_mostly_empty_column(read):
    rows = [f"{i + 1}\t{i % 3}\t{'' if i else 7}" for i in range(9)]
    assert read("\n".join(["x\tz", *rows]))["x"] == [0, 1, 2] * 3
