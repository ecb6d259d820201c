"""An ambiguous or faulty input gets a message that names the cause and the remedy."""

import shlex

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import EDGES, FEATURES, LABELS, WORDS, ring

from fastppr._arguments import named_as_flags

# The files, the advice that the message must give, and what holds once it is followed.
AMBIGUOUS = [
    ({"edges": "cat,dog\nann,bob\n"}, "--header edges", 2),
    ({"edges": "cat,dog\nann,bob\n"}, "--no-header edges", 4),
    ({"edges": "from,to\nto,be\n"}, "--no-header edges", 3),
    ({"edges": "source,target\n#ai,#ml\na,b\n"}, "--comment ''", 4),
    ({"edges": "source,target\n#ai,#ml\na,b\n"}, "--comment '#'", 2),
    ({"edges": "source target\n   #ai    #ml\n     a      b\n"}, "--comment ''", 4),
    ({"edges": "a|1,b|1\nb|1,c|1\n"}, "--separator comma", 3),
    ({"edges": "0,5,6\n1,6,7\n"}, "--edge-columns 2,3", 3),
    ({"edges": "#ai,#ml\na,b\nb,c\n"}, "--comment '#'", 3),
    ({"edges": "Ends,,Values,\na,b,1,2\nb,c,3,4\n"}, "--edge-columns 1,2", 3),
    ({"edges": "#3,7\n1,2\n2,3\n"}, "--comment '#'", 3),
    ({"edges": "#node1,node2\nnode3,node1\nnode1,node4\n"}, "--comment '#'", 3),
    ({"edges": "node1,node2\nnode3,node4\n"}, "--no-header edges", 4),
    ({"edges": "12 12\n" + ring(range(12)).replace(",", " ")}, "--header edges", 12),
    ({"edges": "who,boss,start,end\n1,2,2019,2021\n"}, "--edge-columns who,boss", 2),
    ({"edges": "who,boss,from,to\n1,2,2020-01-01,2021-01-01\n"}, "--edge-columns 1,2", 2),
    ({"edges": "a,b,c\n1,2,3\n"}, "--edge-columns a,c", 2),
    ({"edges": "from,to,count,score\n1,2,3,4\n"}, "--edge-columns from,to,count", 2),
    ({"edges": "1 2 1082040961\n2 3 1082155839\n"}, "--edge-columns 1,2", 3),
    ({"edges": "1 2 1999\n2 3 2004\n"}, "--edge-columns 1,2", 3),
    ({"edges": "u,v\na,b\nb,u\n"}, "--header edges", 3),
    ({"edges": "ann,bob\n" + ring(WORDS)}, "--no-header edges", 32),
    ({"edges": "0,1\n" + ring([at * 7 % 30 for at in range(1, 31)])}, "--header edges", 30),
    ({"edges": "0,1,2\n1,2,0.5\n1,3,2.0\n"}, "--header edges", 3),
    ({"edges": "0,1,2\n0,1,7\n0,2,3\n"}, "--header edges", 3),
    ({"edges": "my_id,bob\nbob,my_id\n"}, "--no-header edges", 2),
    ({"edges": ring(range(9)) + "1,NULL\n2,#N/A\n"}, "--as-typed", 11),
    ({"edges": ring(WORDS) + "kab,NaN\n"}, "--as-typed", 31),
    ({"edges": EDGES + "Ann,7\n"}, "--as-typed", 8),
    ({"edges": "5\tpp\t6\n6\tpd\t7\n"}, "--edge-columns 1,3", 3),
    ({"edges": "from,to\n" + "".join(f"{w},hub\n" for w in WORDS)}, "--edge-columns 1,2", 31),
    ({"edges": "from;to;weight\na;b;1.200\nb;c;15.300\n"}, "--decimal comma", 3),
    ({"edges": "from,to,weight\na,b,1.200\nb,c,950\n"}, "--decimal comma", 3),
    ({"edges": "<NODES> 3\n<LINKS>\t2\t\n<END>\n3\t2\t5\n2\t1\t5\n3\t1\t5\n"}, "--comment <", 3),
    ({"edges": EDGES.encode("cp1252")}, "--encoding cp1252", 7),
    ({"edges": EDGES.encode("utf-16")}, "--encoding utf-16", 7),
    ({"edges": "1,2.0\n2,3.0\n3,1.0\n"}, "--as-typed", 6),
    ({"edges": "1 2\n2 3\n", "labels": ",label\n0,a\n1,a\n2,b\n"}, "--label-columns 1,2", 4),
    ({"edges": "0 1\n", "labels": "0,1\n0,0\n1,0\n"}, "--header labels", 2),
    ({"edges": "V1 V3\nV3 V1\n", "labels": "V1,V2\nV3,red\n"}, "--header labels", 2),
    ({"labels": "dish,taste\nann,red\n"}, "--header labels", 7),
    ({"labels": "Id,Label,class\nann,Ann,red\n"}, "--label-columns Id,class", 7),
    ({"labels": "id,label\nann,1\nbob,1.0\n"}, "--as-typed", 7),
    ({"labels": "id,label\nann,red\nbob,Red\n"}, "--as-typed", 7),
    ({"labels": "id,label\nann,red\nbob,red.\n"}, "--as-typed", 7),
    ({"labels": "id,label\nann,red\nBob,blue\n"}, "--as-typed", 8),
    ({"labels": "id,label\nann,red\nzoe\u0308,blue\n"}, "--as-typed", 8),
    ({"edges": "01 02\n03 10\n", "labels": "1 a\n2 a\n3 b\n10 b\n"}, "--as-typed", 7),
    ({"edges": "1 2\n", "features": "0,1,2\n1,5,6\n2,7,8\n"}, "--header features", 2),
    ({"edges": "a b\nb a\n", "features": "who,0,1\na,0,1\nb,1,1\n"}, "--header features", 2),
    ({"features": FEATURES + "Total,36,32\n"}, "--as-typed", 9),
    ({"edges": "0 1\n", "features": ",doc,x\n0,1,0.5\n1,0,1.5\n"}, "--feature-id doc", 2),
    (
        {"edges": "0 1\n", "features": "id,x,note\n0,1,1.0.0\n1,2,3\n2,3,4\n3,4,5\n"},
        "--ignore-columns note",
        4,
    ),
    (
        {"edges": "0 1\n", "labels": "id,y\n0,5\n1,6\n", "features": "id,x,y\n0,1,5\n1,2,6\n"},
        "--ignore-columns y",
        2,
    ),
]


@pytest.mark.parametrize(("files", "advice", "nodes"), AMBIGUOUS)
def test_an_ambiguous_file_is_refused_with_the_flag_that_settles_it(load, files, advice, nodes):
    flag, *values = shlex.split(advice)
    keyword = flag[2:].replace("-", "_")
    with named_as_flags(), pytest.raises(ValueError, match=flag):
        load(**files)
    with pytest.raises(ValueError, match=f" {keyword}=") as refusal:
        load(**files)
    assert " --" not in str(refusal.value)
    value = values[0] if values else True
    value = value.split(",") if flag.endswith("columns") else value
    assert load(**files, **{keyword: value}).num_nodes == nodes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": ""}, "edges.csv has no rows"),
        ({"edges": "source,target\n"}, "a header but no rows"),
        ({"edges": "\xa0\n"}, "a header but no rows"),
        ({"edges": "1:2\n2:3\n"}, "one column"),
        ({"edges": "# a\n1,2\n\n2,3\n3"}, "edges.csv, line 5: '3' has the wrong number of fields"),
        ({"edges": "1,2\n2,3\n3,"}, "line 3: column '2' has no node id"),
        ({"edges": "1 2\n2 3 1\n3 4 1\n"}, "line 1: '1 2' has the wrong number"),
        ({"edges": '"from","to"\n"a","b"\n"b","c'}, "line 3: a quote is not closed"),
        ({"edges": 'from,to\n"a,b\nb,c\nc,d\n'}, "line 2: .* quote"),
        ({"edges": 'from,to\na,"b\nb,c"\nc,d\n'}, "line 2: .* quote"),
        ({"edges": 'from,to,note\n1,2,"a\nb"\n2,,c\n'}, "line 4: column 'to' has no node id"),
        ({"edges": "4 2 1\n2 3 -1\n"}, "line 2: '-1' .* not a weight of 0 or more"),
        ({"edges": "4 2 1\n2 3 nan\n"}, "line 2: 'nan' .* not a weight"),
        ({"edges": "1\t2\t1,250\n2\t3\t2,500\n"}, "line 1: .* thousands"),
        ({"edges": "1;2;0,5\n2;3;1.25\n"}, "line 2: '1.25' .* not a number like the others"),
        ({"edges": "from,to\n1.456E+14,7\n"}, "rounded: '1.456E\\+14'"),
        ({"edges": pd.DataFrame({"from": [2.0**60], "to": [1]})}, "a float has rounded"),
        ({"edges": np.array([[2**24, 1]] * 4, np.float32)}, "a float has rounded"),
        ({"edges": "a,b,1e-50\nb,c,1\n"}, "line 1: '1e-50' .* that float32 holds"),
        ({"edges": "a,b,1\nb,c,2e-400\n"}, "line 2: '2e-400' .* that float32 holds"),
        ({"edges": "a,b,1\nb,c,1e39\n"}, "line 2: '1e39' .* that float32 holds"),
        ({"edges": [("a", "b", 1e-50)]}, "row 1: '1e-50' .* that float32 holds"),
        ({"edges": sp.eye(3) * 1e-50}, "from 0 to 0 has the weight 1e-50"),
        ({"edges": [("a", "b", 3e38)] * 2}, "add up beyond float32"),
        ({"edges": ring(WORDS) + "kab,#REF!\n"}, "line 31: .* mark a missing value: '#REF!'"),
        ({"labels": LABELS + "7,#VALUE!\n"}, "line 7: '#VALUE!' .* the error of a formula"),
        (
            {"edges": "0 1\n", "labels": {0: "a", 2: "b"}, "features": np.eye(2)},
            "features has no row for some nodes of the labels: '2'",
        ),
        ({"edges": "from,rel,to,x\n", "no_header": "links"}, "no_header= takes edges"),
        ({"edges": pd.DataFrame({"a": [1], "b": [2]}), "no_header": "edges"}, "is for text"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"edges": ring(range(5)), "features": "id,x\n1,1\n2,1\n3,1\n4,1\n5,1\n"}, "'5'"),
        ({"features": "id,x\nann,1\nA,2\nB,3\nC,4\n"}, "not nodes .* feature_id="),
        ({"labels": LABELS + "ann,blue\n"}, "line 7: 'blue' .* contradicts 'red' .* 'ann'"),
        ({"labels": "node,label\n1,a\n2,b\n"}, "labels.csv has ids that are not nodes"),
        ({"labels": "node,label\nann,\n"}, "gives no node a label"),
        ({"features": FEATURES.replace("1.5", "inf")}, "line 3: 'inf' .* not a finite number"),
        ({"features": FEATURES.replace("1.5", "1e99")}, "line 3: '1e99' .* not a finite number"),
        (
            {"features": FEATURES.replace("1.5", "x" * 999)},
            r"line 3: 'x{47}\.\.\.' in column 'size'",
        ),
        ({"features": FEATURES + "ann,1,2\n"}, "line 10: '2' .* '0.5' .* 'ann', .* listed again"),
        ({"features": FEATURES.replace("size", "age")}, "2 columns named 'age'"),
        ({"edges": "1 2\n", "features": np.ones((2, 3))}, "nodes 0 to 1, .* the node '2'"),
        ({"edges": "0 1\n", "features": np.array([[1], [np.nan]])}, "node '1' has a missing"),
        ({"edges": sp.eye(3), "labels": np.arange(2)}, "2 rows, but edges has 3 nodes"),
        ({"edges": [[0, 1, 2], [1, 2, 3]]}, "or an edge_index"),
        ({"edges": np.eye(4, 5)}, "must be square"),
        ({"edges": -sp.eye(3)}, "from 0 to 0 has the weight -1"),
        ({"edges": sp.coo_array((10**9, 10**9))}, "the limit is 100,000,000"),
        ({"edges": np.eye(2, dtype=int)}, "more than one way"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(load, files, message):
    with pytest.raises(ValueError, match=message):
        load(**files)
