"""Labels, the markers of unknown ones, the user's split, and copies among the features."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import labels_of, ring

from fastppr import reading


@pytest.mark.parametrize(
    ("classes", "marker"),
    [
        *((("0", "1"), marker) for marker in ("-1", "NA")),
        *((("red", "blue"), m) for m in ("NA", "NaN", "null", "None", "unknown", "-1", "?")),
    ],
)
def test_a_marker_is_asked_about_and_then_is_no_label_or_a_class(load, classes, marker):
    known = dict(zip(("ann", "bob"), classes, strict=True))
    text = "id,label\nann,{}\nbob,{}\n7,{}\n".format(*classes, marker)
    with pytest.raises(ValueError, match=re.escape(f"unlabelled='{marker}'")):
        load(labels=text)
    without = load(labels=text, unlabelled=marker)
    assert (labels_of(without), set(without.class_names)) == (known, set(classes))
    assert labels_of(load(labels=text, unlabelled="")) == known | {"7": marker}


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (lambda at: f"Stop {at}", "names"),
        (lambda at: 6.8 + 0.137 * at, "measurements"),
        (lambda at: 1000 + 7 * at, "measurements"),
        (lambda at: at % 12 + 0.5, "measurements"),
    ],
)
def test_labels_that_are_no_classes_are_refused(load, label, cause):
    text = "Id,Label,modularity_class\n" + "".join(f"{n},{label(n)},{n % 2}\n" for n in range(40))
    edges = ring(range(40))
    with pytest.raises(ValueError, match=f"'Label' look like {cause}.*label_columns="):
        load(edges, text)
    assert load(edges, text, label_columns=[1, 3]).labels.tolist() == [0, 1] * 20
    assert load(edges, text, as_typed=True).num_classes == len(set(map(label, range(40))))


SPLIT = "node,part,topic,x\na,train,p,1\nb,Val,q,2\nc,test,p,3\nd,,r,4\ne,test,,5\nf,TRAIN,q,6\n"


def test_a_split_column_gives_the_parts_and_is_no_feature(load, tmp_path):
    (path := tmp_path / "nodes.csv").write_text(SPLIT)
    graph = load(ring("abcdef"), path, path, label_columns=[1, 3], split_column="part")
    assert ["".join(graph.node_names[part]) for part in graph.split] == ["af", "b", "c"]
    assert labels_of(graph) == {"a": "p", "b": "q", "c": "p", "f": "q"}
    assert list(graph.feature_names) == ["x"]
    assert "labels in no part of the split are unused: 1" in "".join(graph.notes)
    assert load(ring("abc"), "a,p,train\nb,p,test\n", split_column=3).split.test.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPLIT.replace("Val", "holdout"), "line 3: 'holdout' .* not train, validation, test"),
        (SPLIT + "a,test,p,1\n", "line 8: 'test' .* contradicts 'train' for the node 'a'"),
        (re.sub("(?i)train", "test", SPLIT), "no labelled node as 'train'"),
    ],
)
def test_a_faulty_split_is_refused(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(ring("abcdef"), text, label_columns=[1, 3], split_column="part")


def masked(**masks):
    torch, geometric = map(pytest.importorskip, ("torch", "torch_geometric.data"))
    tensors = {f"{name}_mask": torch.tensor(mask) for name, mask in masks.items()}
    labels = torch.tensor([0, 1, 0, 1, 2])
    return geometric.Data(edge_index=torch.tensor([[0], [1]]), y=labels, num_nodes=5, **tensors)


def test_the_masks_of_a_pyg_data_are_its_split(load):
    train, val, test = np.eye(5, dtype=bool)[[0, 2, 3]]
    for data, labels, parts in (
        (masked(train=train, val=val, test=test), None, [[0], [2], [3]]),
        (masked(train=train, test=test), {3: "p", 0: "q", 1: "q"}, [[0], [], [3]]),
        (masked(train=np.c_[train, val], val=np.c_[val, train], test=test), None, [[0], [2], [3]]),
        (masked(test=test), None, [[0, 1, 2, 4], [], [3]]),
    ):
        graph = load(data, labels)
        assert [part.tolist() for part in graph.split] == parts
        assert set(np.flatnonzero(graph.labels >= 0)) == {node for part in parts for node in part}
    for data, message in (
        (masked(train=train, test=train), "node 0 is in test_mask and in another"),
        (masked(train=[0, 2]), "train_mask must hold a boolean for each of the 5 nodes"),
    ):
        with pytest.raises(ValueError, match=message):
            load(data)


def test_a_split_column_that_is_the_label_column_is_named(load):
    with pytest.raises(ValueError, match="one column beside that of split_column="):
        load(labels="node,topic\nann,red\n", split_column="topic")


def test_a_table_of_labels_and_features_names_its_isolated_nodes_once(load, tmp_path):
    (path := tmp_path / "nodes.csv").write_text("node,label,x\na,p,1\nb,q,2\nc,p,4\n")
    assert "".join(load([("a", "b")], path, path).notes).count("isolated nodes: 'c'") == 1


def test_labels_among_the_features_do_not_become_one(load, tmp_path):
    table = "id,x,class\n1,0.5,0\n2,1.5,1\n"
    assert list(load("1 2\n", table, table).feature_names) == ["x"]
    path = tmp_path / "nodes.txt"
    path.write_text(table.partition("\n")[2])
    assert load("1 2\n", path, path, label_columns=[1, 3]).features.tolist() == [[0.5], [1.5]]


def test_a_copy_of_the_labels_under_another_name_is_refused(load):
    edges, y = ring(range(30)), np.arange(30) % 3
    frame = pd.DataFrame({"x": np.arange(30.0) ** 2, "constant": 1})
    topics = pd.DataFrame({"id": range(30), "topic": np.array(["p", "q", "r"])[y]})
    for labels, features, named in (
        (pd.Series(y), frame.assign(y=y), "'y'"),
        (topics, frame.assign(wheels=2 * y + 2), "'wheels'"),
        (topics, frame.assign(is_p=y == 0, is_q=y == 1), "'is_p', 'is_q'"),
        (topics, frame.assign(topic_code=y), "'topic_code'"),
        (topics, frame.assign(Class=y + 1), "'Class'"),
        (topics, frame.assign(desk=np.array(["u", "v", "w"])[y]), "'desk'"),
        (pd.Series(y > 0), frame.assign(flag=y > 0), "'flag'"),
        (y, frame.assign(y=y).to_numpy(), "'3'"),
        (y, sp.csr_array(frame.assign(y=y).to_numpy()), "'3'"),
    ):
        for as_typed in (False, True):
            with pytest.raises(ValueError, match=f"read off the columns {named};"):
                load(edges, labels, features, as_typed=as_typed)
    informative = frame.assign(wheels=2 * y + 2, nearly=np.r_[y[:-1], 0], is_p=y == 0)
    for column in ("Wheels", 4):
        assert load(edges, y, informative, keep_columns=column).num_features == 5


def test_a_feature_that_only_the_one_member_of_a_class_has_is_no_copy(load):
    assert load(ring(range(30)), np.arange(30) == 0, np.eye(30)).num_features == 30


def test_a_copy_of_the_labels_in_an_npz_file_gets_advice_that_works(tmp_path):
    labels, path = np.arange(30) % 3, tmp_path / "graph.npz"
    np.savez(
        path, edges=[[0, 1]], labels=labels, node_features=labels[:, None], attr_names=["class"]
    )
    with pytest.raises(ValueError, match="columns 'class'; leave them out"):
        reading.load(path)


def test_an_empty_cell_or_a_missing_row_does_not_hide_a_copy_of_the_labels(load):
    y = np.arange(30) % 3
    frame = pd.DataFrame({"x": np.arange(30) / 7, "code": 2.0 * y})
    gap = frame.assign(code=frame.code.mask(frame.x == 0))
    for features in (gap, frame[1:], gap.astype({"code": "category"})[:-1].drop(1)):
        with pytest.raises(ValueError, match="read off the columns 'code';"):
            load(ring(range(30)), y, features)


def test_what_a_masked_array_hides_is_missing(load):
    labels = np.ma.array([5, 6, 6], mask=[False, False, True])
    assert labels_of(load(ring(range(3)), labels)) == {"0": "5", "1": "6"}
    with pytest.raises(ValueError, match="node '2' has a missing"):
        load(ring(range(3)), None, labels[:, None])
