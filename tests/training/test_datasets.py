"""Reading npz files, the paper's preprocessing, and the splits."""

import os
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from fastppr import data

ADJACENCY = np.array([[0, 2, 0], [0, 0, 1], [0, 0, 0]], np.float32)
FEATURES = np.array([[1, -3], [0, 0], [0, 2]], np.float32)
LABELS = np.array([1, 0, 1], np.int8)


def csr(prefix, dense):
    matrix = sp.csr_array(dense)
    return {prefix + part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


@pytest.fixture
def save(tmp_path):
    def save(**arrays):
        np.savez_compressed(tmp_path / "graph.npz", **arrays)
        return tmp_path / "graph.npz"

    return save


@pytest.mark.parametrize("adj, attr", [("adj_matrix.", "attr_matrix."), ("adj_", "attr_")])
def test_csr_layouts_are_read_as_stored(save, adj, attr):
    names = np.array(["007\n", "7\n", "NA\n"])
    path = save(**csr(adj, ADJACENCY), **csr(attr, FEATURES), labels=LABELS, node_names=names)
    dataset = data.read_npz(path)
    np.testing.assert_array_equal(dataset.adjacency.toarray(), ADJACENCY)
    np.testing.assert_array_equal(dataset.features.toarray(), FEATURES)
    assert dataset.labels.tolist() == [1, 0, 1] and dataset.labels.dtype == np.int64
    assert dataset.node_names.tolist() == ["007", "7", "NA"]


def test_edge_list_layout_keeps_a_last_node_without_edges(save):
    dataset = data.read_npz(save(edges=[[0, 1]], node_features=FEATURES, node_labels=LABELS))
    assert dataset.adjacency.toarray().tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_array_equal(dataset.features, FEATURES)


def test_pickles_are_never_loaded(save, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    pickled = np.array([Payload()])
    dataset = data.read_npz(save(**csr("adj_", ADJACENCY), class_names=pickled, metadata=pickled))
    assert dataset.class_names is None and dataset.features is None and dataset.labels is None
    with pytest.raises(ValueError, match="'adj_matrix' is a pickled object"):
        data.read_npz(save(adj_matrix=pickled))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"x": [1]}, "no graph found"),
        ({"adj_data": [1.0]}, "'adj_indices' is missing"),
        (csr("adj_", ADJACENCY) | {"adj_indices": [1, 9]}, "not a valid CSR matrix"),
        (csr("adj_", FEATURES), "must be square"),
        (csr("adj_", ADJACENCY) | {"labels": [0, 1]}, "labels must be .* each of the 3 nodes"),
        (csr("adj_", ADJACENCY) | {"labels": [0.5, 1, 1]}, "'labels' must hold integers"),
        ({"edges": [[0, 1]], "node_features": [[0.0], [np.nan]]}, r"not finite .* \[1, 0\]"),
        ({"edges": [[0, 1]], "node_features": [[1e300], [0.0]]}, "not finite in float32"),
        ({"edges": [[0, 3]], "labels": LABELS}, "ids from 0 to 2, got 3"),
        ({"edges": [[0, -1]]}, "got -1"),
        ({"edges": [[0, 1]], "labels": 3}, "labels must be 1-dimensional"),
        ({"edges": [[0, 1]], "node_features": 3.0}, "features must be 2-dimensional"),
        ({"edges": [[0, 1, 2], [1, 2, 0]]}, r"shape \[E, 2\]"),
    ],
)
def test_bad_arrays_are_refused_with_file_and_cause(save, arrays, message):
    with pytest.raises(ValueError, match=rf"graph\.npz: .*{message}"):
        data.read_npz(save(**arrays))


@pytest.mark.parametrize("kept", [0, 10, -30])
def test_a_truncated_file_is_refused(save, kept):
    path = save(**csr("adj_", ADJACENCY))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="truncated"):
        data.read_npz(path)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_preprocessing_gives_the_largest_simple_component_in_order(container):
    edges = ([4, 1, 3, 3, 0], [1, 3, 1, 3, 2])
    adjacency = sp.csr_array(([5.0, 1.0, -1.0, 1.0, 1.0], edges), shape=(5, 5))
    features = container(np.array([[9, 9], [1, -3], [9, 9], [0, 0], [0, 2]]))
    raw = data.Dataset("toy", adjacency, features, np.arange(5))

    dataset = data.preprocess(raw)
    assert dataset.labels.tolist() == [1, 3, 4]
    assert dataset.adjacency.toarray().tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
    assert sp.csr_array(dataset.features).toarray().tolist() == [[0.25, -0.75], [0, 0], [0, 1]]
    assert data.preprocess(raw, largest_component=False).num_nodes == 5
    assert raw.adjacency[4, 1] == 5 and raw.features[1, 1] == -3


@pytest.mark.parametrize(
    "name, nodes, edges, first, sums",
    [
        ("cora_ml", 2810, 7981, [2479, 1147, 1371], [206870, 703370, 1850005]),
        ("citeseer", 2110, 3668, [1773, 1495, 247], [132943, 553393, 634705]),
    ],
)
def test_splits_match_the_papers_code(data_dir, name, nodes, edges, first, sums):
    check_fingerprint(data.load(data_dir / f"{name}.npz"), nodes, edges, first, sums)


@pytest.mark.parametrize(
    "name, nodes, edges, first, sums",
    [
        ("pubmed", 19717, 44324, [17201, 15388, 9667], [580288, 5036574, 179347410]),
        ("ms_academic", 18333, 81894, [2843, 3040, 9633], [2692581, 4746127, 121779191]),
    ],
)
def test_splits_of_the_resaved_files(data_dir, name, nodes, edges, first, sums):
    path = data_dir / f"{name}.npz"
    if data.named.blob_sha1(path.read_bytes()) == data.named.REMOTE_FILES[name].blob_sha1:
        pytest.skip("these fingerprints are of a copy whose nodes may be in another order")
    check_fingerprint(data.load(path), nodes, edges, first, sums)


def check_fingerprint(dataset, nodes, edges, first, sums):
    split = data.paper_split(dataset)
    assert (dataset.num_nodes, dataset.adjacency.nnz) == (nodes, 2 * edges)
    assert split.train[:3].tolist() == first
    assert [part.sum() for part in split] == sums


@pytest.fixture(scope="module")
def demo():
    return data.load("demo")


def test_paper_splits_share_a_test_set_and_skip_unlabelled_nodes(demo):
    dataset = replace(demo, labels=np.where(np.arange(demo.num_nodes) < 300, -1, demo.labels))
    first, second, again = (data.paper_split(dataset, run, per_class=7) for run in (0, 1, 20))
    assert np.bincount(dataset.labels[first.train]).tolist() == [7] * 5
    assert len(first.stopping) == 500 and len(first.test) == demo.num_nodes - 300 - 1500
    everything = np.concatenate(first)
    assert len(set(everything)) == len(everything) and everything.min() >= 300
    np.testing.assert_array_equal(first.test, second.test)
    np.testing.assert_array_equal(first.train, again.train)
    assert set(first.train) != set(second.train)


@pytest.mark.parametrize("rate, size", [(0.0001, 5), (0.004, 10), (0.05, 125)])
def test_label_rate_split_covers_every_class(demo, rate, size):
    split = data.label_rate_split(demo, rate, seed=3)
    assert [len(part) for part in split] == [size, 0, 1000]
    assert len(set(demo.labels[split.train])) == 5
    assert len(set(split.train) | set(split.test)) == size + 1000


def test_impossible_splits_say_what_is_lacking(demo):
    with pytest.raises(ValueError, match="more than 1500 labelled nodes"):
        data.paper_split(demo.subgraph(np.arange(100)))
    with pytest.raises(ValueError, match="400 visible nodes of class 0"):
        data.paper_split(demo, per_class=400)
    with pytest.raises(ValueError, match="1000 nodes to test on"):
        data.label_rate_split(demo, 0.9)
