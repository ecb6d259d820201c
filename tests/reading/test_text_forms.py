"""A text file as people save it gives the clean file's graph."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import CLEAN, EDGES, LABELS, WORDS, content, edges_of, labels_of, ring

from fastppr import reading
from fastppr.reading.node_lists import NodeFinder


def test_files_are_joined_by_id_and_ids_stay_text(load):
    graph = load(**CLEAN)
    assert list(graph.node_names) == ["7", "NA", "007", "ann", "bob", "yan", "lone", "zoë"]
    assert graph.features[:, 0].tolist() == [4, 5, 3, 1, 2, 7, 8, 6]
    assert labels_of(graph) == dict(line.split(",") for line in LABELS.split()[1:])
    pairs = [tuple(line.split(",")) for line in EDGES.split()[1:]]
    assert edges_of(graph) == dict.fromkeys(pairs + [pair[::-1] for pair in pairs], 1)
    notes = "\n".join(graph.notes)
    for fact in ("8 nodes and 6 distinct edges", "undirected", "2 classes", "isolated", "'lone'"):
        assert fact in notes


def rewrite_lines(change):
    return lambda text: "".join(change(*row) + "\n" for row in enumerate(text.splitlines()))


def quote(text):
    return re.sub(r"[^,\n]+", r'"\g<0>"', text)


def body(text):
    return text.partition("\n")[2]


def head(text):
    return text.partition("\n")[0] + "\n"


SAVED_AS = {
    "tabs": lambda t: t.replace(",", "\t"),
    "pipes": lambda t: t.replace(",", "|"),
    "spaces": lambda t: t.replace(",", " "),
    "aligned": lambda t: t.replace(",", "   ").replace("\n", " \n  "),
    "tabs and spaces": lambda t: t.replace("ann,", "ann\t").replace(",", " "),
    "space after comma": lambda t: t.replace(",", ", "),
    "space before quote": lambda t: quote(t).replace(",", ", "),
    "german excel": lambda t: (
        "\ufeff" + t.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    ),
    "excel hint": lambda t: "sep=;\n" + t.replace(",", ";"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "quoted": quote,
    "blank rows": lambda t: "\n" + t.replace("\n", "\n\n,,\n \n"),
    "no last newline": str.rstrip,
    "title": lambda t: "Export of 3 May\n\n" + t,
    "padded title": lambda t: "Export" + "," * head(t).count(",") + "\n" + t,
    "title with commas": lambda t: "Export, May, all rows, final\n" + t,
    "title of the same width": lambda t: "Export" + ",May" * head(t).count(",") + "\n" + t,
    "title and no header": lambda t: "Export of 3 May\n" + body(t),
    "comments": lambda t: "# one, two\n% three\n" + t + "# the end\n",
    "commented header": lambda t: "# " + t,
    "header after a hash": lambda t: "#" + t,
    "joined, with headers after hashes": lambda t: "#" + t + "#" + t,
    "a count": lambda t: f"{t.count(chr(10)) - 1}\n" + body(t),
    "upper-case header": lambda t: head(t).upper() + body(t),
    "no header": body,
    "repeated header": lambda t: t + t,
    "reversed rows": lambda t: head(t) + "\n".join(t.split()[:0:-1]) + "\n",
    "reversed columns": rewrite_lines(
        lambda _, line: ",".join(line.split(",")[1::-1] + line.split(",")[2:])
    ),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "trailing separator in rows": lambda t: head(t) + body(t).replace("\n", ",\n"),
    "pandas index": rewrite_lines(lambda at, line: f"{at - 1 if at else ''},{line}"),
    "pandas index, saved twice": rewrite_lines(
        lambda at, line: f"{at - 1},{at - 1},{line}" if at else f",Unnamed: 0,{line}"
    ),
    "r write.csv": rewrite_lines(lambda at, line: f'"{at or ""}",{quote(line)}'),
    "r write.table": rewrite_lines(
        lambda at, line: (f'"{at}" ' if at else "") + quote(line).replace(",", " ")
    ),
}


@pytest.mark.parametrize("role", CLEAN)
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_saved_another_way_gives_the_same_graph(load, role, form):
    assert content(load(**CLEAN | {role: SAVED_AS[form](CLEAN[role])})) == content(load(**CLEAN))


@given(
    st.lists(st.tuples(*[st.text("a7 ,;\"'|é=", min_size=1, max_size=4)] * 2), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_id_that_pandas_writes_comes_back(tmp_path_factory, pairs, separator):
    pairs = [(f"{source.strip()}x", f"y{target.strip()}") for source, target in pairs]
    path = tmp_path_factory.mktemp("ids") / "edges.csv"
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(path, sep=separator, index=False)
    assert set(edges_of(reading.load(path, directed=True))) == set(pairs)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2\n2 3\n", {"12": 1, "23": 1}),
        ("1 2 0.5\n1 2 2\n2 3 0\n", {"12": 2.5}),
        ("1 2\n1 2\n", {"12": 1}),
        ("1;2;0,5\n2;3;1,25\n", {"12": 0.5, "23": 1.25}),
        ("1 2 {}\n2 3 {}\n", {"12": 1, "23": 1}),
        ("7,07\n7,12345678901234567890\n", {"707": 1, "712345678901234567890": 1}),
        ("7,7\n7,07\n", {"77": 1, "707": 1}),
        ("NA,7\n1,2\n", {"NA7": 1, "12": 1}),
        ("n1,n2\nn2,n4\n", {"n1n2": 1, "n2n4": 1}),
        ("buyer,seller\n1,2\n", {"12": 1}),
        ("a_id,b_id\nb_id,c_id\n", {"a_idb_id": 1, "b_idc_id": 1}),
        ("0,1\na,b\n", {"ab": 1}),
        ("0,1\n1,2\n", {"01": 1, "12": 1}),
        (
            "".join(f"{at},{at + 1}\n" for at in range(30)),
            {f"{at}{at + 1}": 1 for at in range(30)},
        ),
        ("0,1,2\na,b,3\n", {"ab": 3}),
        ("0,1,2\n1,2,3\n1,3,1\n", {"01": 2, "12": 3, "13": 1}),
        ("from,to,count\n1,2,3\n", {"12": 3}),
        ("from,to,value\n1,2,knows\n", {"12": 1}),
        ("u,v,w\n1,2,3\n", {"12": 3}),
        ("time,receiver,sender\n9,2,1\n", {"12": 1}),
        ("a b {'weight': 1.5}\nb c {'color': 'red', 'weight': 2}\n", {"ab": 1.5, "bc": 2}),
        ('a\tb\t{"weight":2}\n', {"ab": 2}),
        ("#userId,friendId\na,b\n", {"ab": 1}),
        ("a b {'weight': np.float64(1.5), 'n': 1}\n", {"ab": 1.5}),
        ("\t1\t2\n\t2\t3\n", {"12": 1, "23": 1}),
        ("from,to\n10,21\n11,22\n12,2", {"1021": 1, "1122": 1, "122": 1}),
        ('from,to,note\n1,2,5" disk\n2,3,3" disk\n', {"12": 1, "23": 1}),
        ("user1,user2,5\nuser2,user1,3\n", {"user1user2": 5, "user2user1": 3}),
        ("# Nodes: 3\n# FromNodeId\tToNodeId\n1\t2\n", {"12": 1}),
        ("#a\tb\n1\t2\n", {"12": 1}),
        ("# head tail\nbuyer seller\n1 2\n", {"12": 1}),
        ("# my own graph\n1 2 3\n", {"12": 3}),
        ("#node1\tnode2\tcoexpression\tcombined_score\nA\tB\t0.25\t0.5\n", {"AB": 0.5}),
        ("protein1 protein2 combined_score\nA B 150\n", {"AB": 150}),
        (
            "#BioGRID Interaction ID\tEntrez Gene Interactor A\tEntrez Gene Interactor B\t"
            "Official Symbol Interactor A\tOfficial Symbol Interactor B\tScore\n"
            "1\t10\t20\tA\tB\t-\n2\t20\t-\tB\tC\t-3.5\n",
            {"AB": 1, "BC": 1},
        ),
        ("#ID(s) interactor A\tID(s) interactor B\tType\nx:1\tx:2\tbinds\n", {"x:1x:2": 1}),
        ("head,tail,relation\na,b,knows\n", {"ab": 1}),
        ("head\trelation\ttail\na\tknows\tb\n", {"ab": 1}),
        ("tail,head\n1,2\n", {"12": 1}),
        ("head,tail\ntail,leg\n", {"headtail": 1, "tailleg": 1}),
        ("node1,node2\nnode2,node3\n", {"node1node2": 1, "node2node3": 1}),
        ("source,target,start,end\na,b,2019,2021\n", {"ab": 1}),
        ("start,end,line,zone\na,b,x,y\n", {"ab": 1}),
        ("from,to,kind,note\n1082040961,1082155839,x,y\n", {"10820409611082155839": 1}),
        ("source,target\nAda,Nan\nNan,Null\n", {"AdaNan": 1, "NanNull": 1}),
        ("Id,Target,Source,Type,Weight\n0,2,1,Directed,3\n", {"12": 3}),
        ('from,to,note\n1,2,"a\nb"\n2,3,c\n', {"12": 1, "23": 1}),
    ],
)
def test_edge_lists(load, text, expected):
    found = edges_of(load(text, directed=True))
    assert {source + target: weight for (source, target), weight in found.items()} == expected


ID_STYLES = {
    "numbers": [str(29 - at) for at in range(30)],
    "words": WORDS,
    "names": [f"{word.title()} Smith" for word in WORDS],
    "addresses": [f"{word}@example.org" for word in WORDS],
    "prefixed": [f"n{at}" for at in range(30)],
}


@pytest.mark.parametrize("style", ID_STYLES)
def test_an_unknown_header_is_taken_off_above_numbers_and_asked_about_elsewhere(load, style):
    ids = ID_STYLES[style]
    files = {
        "edges": ring(ids),
        "labels": "".join(f"{node},{'xyz'[at % 3]}\n" for at, node in enumerate(ids[:15])),
        "features": "".join(f"{node},{at}.5,1,2\n" for at, node in enumerate(ids)),
    }
    expected = content(load(**files))
    assert len(expected[0]) == 30
    for role, header, known in (
        ("edges", "u,v", True),
        ("edges", "left,right", False),
        ("edges", "V1,V2", False),
        ("labels", "author,field", False),
        ("edges", "userId,friendId", True),
        ("labels", "id,y", True),
        ("labels", "Customer ID,segment", True),
        ("labels", "David,segment", False),
        ("features", "firm_id,2019,2020,2021", True),
        ("features", "firm,2019,2020,2021", False),
        ("features", "id,index,size,to", True),
        ("features", "who,a,b,c", True),
    ):
        headed, options = files | {role: f"{header}\n{files[role]}"}, {}
        if not known and style != "numbers":
            with pytest.raises(ValueError, match=f"header='{role}' or no_header='{role}'"):
                load(**headed)
            options = {"header": role}
        assert content(load(**headed, **options)) == expected


def test_the_first_row_is_read_alike_whatever_the_other_files_hold(load):
    for labels in (None, "".join(f"{node},x\n" for node in WORDS), "node,label\nleft,x\n"):
        with pytest.raises(ValueError, match="header='edges'"):
            load("left,right\n" + ring(WORDS), labels)


def test_a_first_edge_from_the_leaf_0_is_an_edge_if_0_has_a_label(load):
    labels = "".join(f"{at},{'xy'[at % 2]}\n" for at in range(30))
    assert ("0", "1") in edges_of(load("0,1\n" + ring(range(1, 30)), labels))


def test_a_first_row_that_pandas_may_have_written_is_pointed_out(load):
    text, advice = "0,1\n1,2\n", "line 1 is read as data; if pandas wrote it, pass header='edges'"
    assert advice in load(text).notes[0]
    assert "pandas wrote" not in "".join(load(text, no_header="edges").notes)
    assert load(text, header="edges").num_nodes == 2


def test_a_comment_that_mentions_the_chosen_columns_is_no_header(load):
    text = "# user and item\nuser item note\na b c\n"
    assert set(edges_of(load(text, edge_columns=["user", "item"], directed=True))) == {("a", "b")}


def test_an_edge_that_reads_like_the_header_is_kept(load):
    text = "node1,node2\nnode3,node1\nnode1,node2\nnode2,node3\n"
    assert len(edges_of(load(text, header="edges", directed=True))) == 3


def test_of_two_directions_the_heavier_holds(load):
    assert edges_of(load("2 1 3\n1 2 5\n")) == {("1", "2"): 5, ("2", "1"): 5}


def test_a_bare_na_is_missing_in_a_file_of_r_and_a_class_elsewhere(load):
    from_r = '"","node","label"\n"1","NA","NA"\n"2","ann",NA\n"3","bob","EU"\n'
    assert labels_of(load(labels=from_r)) == {"NA": "NA", "bob": "EU"}
    assert labels_of(load(labels="node,label\nann,NA\n7,\nbob,EU\n")) == {"ann": "NA", "bob": "EU"}


@pytest.mark.parametrize("classes", [("NA", "EU", "APAC"), ("none", "mild", "bad"), "-+0"])
def test_a_marker_that_is_written_like_the_other_classes_is_one(load, classes):
    text = "node,label\nann,{}\nbob,{}\n7,{}\n".format(*classes)
    assert set(load(labels=text).class_names) == set(classes)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings_keep_their_accents(load, encoding):
    expected = content(load(**CLEAN))
    files = {role: text.encode(encoding) for role, text in CLEAN.items()}
    assert content(load(**files, encoding=encoding)) == expected
    one = CLEAN | {"edges": files["edges"]}
    assert content(load(**one, encoding=f"edges={encoding}")) == expected


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("1.200;950", "comma", [1200, 950]),
        ("1.200;950", "point", [1.2, 950]),
        ("1,200;950", "comma", [1.2, 950]),
        ("1,200;950", "point", [1200, 950]),
        ("1.200;0.5", None, [1.2, 0.5]),
        ("1.200;0,5", None, [1200, 0.5]),
        ("1,200.5;1,200", None, [1200.5, 1200]),
        ("1.200.000;7", None, [1200000, 7]),
        ("1\xa0200,5;1'200", None, [1200.5, 1200]),
        ("$1,200.50;7 €", None, [1200.5, 7]),
        ("12.5%;1e-1", None, [0.125, 0.1]),
    ],
)
def test_numbers_as_people_write_them(load, cells, decimal, expected):
    first, second = cells.split(";")
    graph = load(f"from;to;weight\na;b;{first}\nb;c;{second}\n", directed=True, decimal=decimal)
    assert graph.adjacency.data.tolist() == pytest.approx(expected)


def test_three_decimals_in_every_row_are_decimals(load):
    assert load("a,b,1.200\nb,c,15.300\n", directed=True).adjacency.max() == pytest.approx(15.3)


@pytest.mark.parametrize(
    ("counts", "weight"),
    [("12", ""), ("6\n12", ""), ("6 12", ""), ("7 12", " 2"), ("6 6 12", " 2")],
)
def test_a_first_line_of_counts_is_skipped_and_reported(load, counts, weight):
    pairs = [(node, (node + step) % 6) for node in range(6) for step in (1, 2)]
    graph = load(counts + "\n" + "".join(f"{a} {b}{weight}\n" for a, b in pairs), directed=True)
    assert set(edges_of(graph)) == {(str(a), str(b)) for a, b in pairs}
    assert "skipped the" in graph.notes[0]


def test_a_first_edge_that_ends_at_the_number_of_rows_is_an_edge(load):
    assert ("3", "12") in edges_of(load("3,12\n" + ring(range(12))))


@pytest.mark.parametrize(
    ("text", "pairs", "nodes"),
    [
        ("a pp b\nb pd c  d\nlone\n", ["a>b", "b>c", "b>d"], 5),
        ("# by hand\nNew York\tis near\tb, c\n", ["New York>b, c"], 2),
        ("5 pp 6\n6 pd 7\n", ["5>6", "6>7"], 3),
        ("a b 0.5\nb c 2\n", ["a>b", "b>c"], 3),
        ("source\tinteraction\ttarget\na\tpp\tb\n", ["a>b"], 2),
    ],
)
def test_cytoscapes_format(tmp_path, text, pairs, nodes):
    (path := tmp_path / "links.SIF").write_text(text)
    graph = reading.load(path, directed=True)
    assert (sorted(map(">".join, edges_of(graph))), graph.num_nodes) == (pairs, nodes)


def test_a_relation_without_a_target_is_refused(tmp_path):
    (path := tmp_path / "links.sif").write_text("a pp b\nb pp\n")
    with pytest.raises(ValueError, match="line 2: a relation has no target"):
        reading.load(path)


def test_a_list_of_ids(tmp_path):
    nodes, path = ["class", "community", "007", "Ann Lee", "id"], tmp_path / "seeds.txt"

    def read(text, **options):
        path.write_text(text)
        graph = reading.OwnGraph("", sp.eye_array(len(nodes)).tocsr(), node_names=np.array(nodes))
        found = NodeFinder(graph, "source", reading.Options(**options), False, print).listed(path)
        return [nodes[at] for at in found]

    for text in ("Ann Lee\n007\n", "node\nAnn Lee\n007", "# mine\nSeed\n\n Ann Lee\r\n007\n"):
        assert read(text) == ["Ann Lee", "007"]
    for text in ("class\ncommunity\n", "# label\nclass\ncommunity\n", "node_id\nclass\ncommunity"):
        assert read(text) == ["class", "community"]
    assert read("node,\nclass,\ncommunity,\n007,\n") == ["class", "community", "007"]
    assert read("id\nclass\n", no_header="ids") == ["id", "class"]
    assert read("id\nclass\n", header="ids") == ["class"]
    for text, message in (
        ("ann,1\nbob,2\n", "one node id on each line"),
        ("id\nclass\n", "'id' could be a header or a node"),
    ):
        with pytest.raises(ValueError, match=message):
            read(text)
