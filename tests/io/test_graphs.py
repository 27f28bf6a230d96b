import libpysal
import networkx as nx
import numpy as np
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
        (b"\x81\x00\x01", "not text in UTF-8"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_table_keeps_long_ids_and_skips_the_index_of_pandas(tmp_path):
    (tmp_path / "t.csv").write_text(",id\n0,10000000000000001\n1,10000000000000002\n")
    assert mrf.read_table(tmp_path / "t.csv").to_dict("list") == {"id": [10**16 + 1, 10**16 + 2]}


def weighted_edges(graph):
    ends = (frozenset(graph.nodes[site] for site in edge) for edge in graph.edges)
    return dict(zip(ends, graph.weights.tolist(), strict=True))


@pytest.mark.parametrize(
    "ids",
    [["1_11", "11_1", "111"], ["NA", "ZA", "BW"], ["9501.1", "9501.10", "9502"], ["2A", "01", "2"]],
)
def test_ids_that_look_like_numbers_stay_names(read, ids):
    assert read("from,to\n{0},{1}\n{1},{2}\n".format(*ids)).nodes == tuple(ids)


PATH = nx.Graph([(1, 2, {"weight": np.float64(0.5), "road": "A 1"}), (2, 3, {"weight": 2.0})])
PATH.add_edges_from([(3, 4), (4, 5)], weight=1.0)


@pytest.mark.parametrize("name, write", [
    ("g.txt", nx.write_edgelist),
    ("g.edgelist.gz", nx.write_weighted_edgelist),
    ("g.csv", lambda graph, path: nx.write_edgelist(graph, path, delimiter=",")),
    ("g.xlsx", lambda graph, path: nx.to_pandas_edgelist(graph).to_excel(path)),
    ("g.parquet", lambda graph, path: nx.to_pandas_edgelist(graph).to_parquet(path)),
])  # fmt: skip
def test_other_formats_keep_their_weights(tmp_path, name, write):
    write(PATH, tmp_path / name)
    assert weighted_edges(mrf.read_graph(tmp_path / name)) == weighted_edges(mrf.Graph(PATH))


NEAR = {1: [2], 2: [1, 4], 3: [], 4: [2], 5: []}
WEIGHTS = {1: [0.5], 2: [0.5, 2.0], 3: [], 4: [2.0], 5: []}
EDGES = {frozenset([1, 2]): 0.5, frozenset([2, 4]): 2.0}


def test_spatial_weights_keep_their_islands_and_weights(tmp_path):
    weights = libpysal.weights.W(NEAR, WEIGHTS, silence_warnings=True)
    newer = libpysal.graph.Graph.from_W(weights)
    weights.to_file(str(tmp_path / "w.gwt"))
    newer.adjacency.to_csv(tmp_path / "w.csv")
    files = (mrf.read_graph(tmp_path / name) for name in ("w.gwt:weights", "w.csv"))
    for graph in mrf.Graph(weights), mrf.Graph(newer), mrf.Graph(weights.to_WSP()), *files:
        assert (sorted(graph.nodes), weighted_edges(graph)) == ([1, 2, 3, 4, 5], EDGES)
    weights.to_file(str(tmp_path / "w.gal"))
    for graph in (mrf.read_graph(tmp_path / name) for name in ("w.gal", "w.gwt:binary")):
        assert (graph.size, weighted_edges(graph)) == (5, dict.fromkeys(EDGES, 1))


@pytest.mark.parametrize("text, message", [
    ("0 2 m id\n1 2 350.5\n2 1 350.5\n", "weights or, as GeoDa writes it, distances"),
    ("0 3 m id\na b 1\nb a 1\n", "does not name its islands"),
    ("0 3 m id\n1 2 1\n2 1 1\n3 1 1\n", "not symmetric: 3 has 1"),
])  # fmt: skip
def test_unclear_gwt_files_are_refused(tmp_path, text, message):
    (tmp_path / "w.gwt").write_text(text)
    with pytest.raises(ValueError, match=message):
        mrf.read_graph(tmp_path / "w.gwt")


@pytest.mark.parametrize("text", [
    "s u\ns v\nu v\nu t\n", "V1,V2\nV2,V3\nV3,V4\nV4,V1\n",
    "from,to\n" + "Site 0,1\nSite 1,1\nSite 2,3\nSite 3,3\n",
    "(0, 0) (1, 0) {}\n(0, 0) (0, 1) {}\n(1, 0) (1, 1) {}\n(0, 1) (1, 1) {}\n",
])  # fmt: skip
def test_nodes_may_have_any_names(read, text):
    assert len(read(text).edges) == 4
