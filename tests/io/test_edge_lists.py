import pytest

import mrfisher as mrf


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "edges.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return mrf.read_graph(tmp_path / "edges.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "i,j\n0,1\n1,2\n2,4\n",
        "0,1\n1,2\n2,4",
        "1 2\n2  3\n3 5\n",
        "\ufeffSOURCE;Target\r\n0;1\r\n\r\n1;2\r\n;\r\n2;4\r\n",
        "Borders, 2020\n\nleft\tright\n0\t1\n1\t2\n2\t4\n",
        "# made by hand\n0.0, 1.0\n1.0, 2.0\n2.0, 4.0\n1,0\n",
        '"","from","to"\n"1",0,1\n"2",1,2\n"3",2,4\n',
        '"from" "to"\n"1" 0 1\n"2" 1 2\n"3" 2 4\n',
        "note,source,target\nx,0,1\ny,1,2\nz,2,4\n",
        "source,target\na,b\nb,c\nd,\nc,e\n",
        "a,b\nb,c\nd\nc,e\n",
    ],
)
def test_however_it_is_saved_the_graph_is_the_same(read, text):
    graph = read(text)
    assert (graph.size, graph.edges.tolist()) == (5, [[0, 1], [1, 2], [2, 4]])


def test_codes_are_names_not_positions(read):
    assert read("from,to\n06037,06059\n06037,01001\n").nodes == (1001, 6037, 6059)


def test_weights_may_have_decimal_commas(read):
    assert read("from;to;Weight\n0;1;0,5\n1;2;2\n").weights.tolist() == [0.5, 2]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "is empty"),
        ("i,j\n", "no edges"),
        ("i,j\n0,1\n2,2\n", "Node 2 is joined to itself"),
        ("0,1,1\n1,0,1\n1,1,0\n", "line 1 has 3 columns"),
        ("i,j\n0,1\n1,2\n2,NA\n", "line 4: 'NA' is not a node number"),
        ("here,there\na,b\nb,c\n", "could be a heading or data"),
        ("i,j\n0,1\n#REF!,2\n1,2\n", "line 3: '#REF!'"),
        ("from,to\nKent,Essex\nKENT,Surrey\n", "both 'Kent' and 'KENT'"),
        ("i,j,weight\n0,1,\n", "line 2: the weight"),
        (b"\xff\xfe0\x00", "UTF-8"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_table_keeps_long_ids_and_skips_the_index_of_pandas(tmp_path):
    (tmp_path / "t.csv").write_text(",id\n0,10000000000000001\n1,10000000000000002\n")
    assert mrf.read_table(tmp_path / "t.csv").to_dict("list") == {"id": [10**16 + 1, 10**16 + 2]}
