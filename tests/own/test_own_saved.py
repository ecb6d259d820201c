"""Saved models of every format version open, and keep their meaning."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fastppr import own

# Files written by release 0.1.0. Never write them again: every later release must read them.
PINNED = Path(__file__).parent / "version_1"
PATH = [("a", "b"), ("b", "c"), ("c", "d")]
WORDS = np.eye(4, 50) + 2 * np.eye(4, 50, 1)


@pytest.mark.parametrize(
    ("name", "edges", "table", "labels", "confidence"),
    [
        (
            "columns",
            PATH,
            pd.DataFrame({"v": [9, 7, 1, 0], "u": [0, 1, 5, 6]}, list("abcd")),
            ["007", "007", "NA", "NA"],
            [0.9925, 0.9373, 0.98, 0.9958],
        ),
        (
            "counts",
            [(0, 1), (1, 2), (2, 3)],
            WORDS,
            ["007", "007", "007", "007"],
            [0.981, 0.8652, 0.6502, 0.5514],
        ),
        ("propagation", PATH, None, ["007", "007", "NA", "NA"], [1.0, 0.6024, 0.6024, 1.0]),
    ],
)
def test_version_1_files_keep_their_meaning(name, edges, table, labels, confidence, tmp_path):
    own.Model.load(PINNED / f"{name}.safetensors").save(tmp_path / "saved again")
    for path in (PINNED / f"{name}.safetensors", tmp_path / "saved again"):
        predictions = own.predict(path, edges, table)
        assert predictions.label.tolist() == labels
        np.testing.assert_allclose(predictions.confidence, confidence, atol=1e-4)


def test_newer_damaged_and_pickled_models_are_refused(tmp_path):
    path, whole = tmp_path / "model", (PINNED / "columns.safetensors").read_bytes()
    tensors, metadata = safetensors.numpy.load(whole), {"format": "fastppr-model"}
    narrow = tensors | {"weight.0": tensors["weight.0"][:1]}
    for content, message in (
        (safetensors.numpy.save(tensors, metadata | {"format_version": "4"}), "upgrade fastppr"),
        (safetensors.numpy.save(narrow, metadata | {"format_version": "1"}), "do not fit"),
        (safetensors.numpy.save(tensors), "not written by fastppr"),
        (whole[:-4], "damaged"),
        (pickle.dumps(tensors), "not a saved model"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            own.Model.load(path)


# Files written by release 0.2.0. The model auto has one member of every kind.
SECOND = Path(__file__).parent / "version_2"
EXPECTED = pd.read_csv(SECOND / "probability_of_a.csv", index_col="node")


@pytest.mark.parametrize("name", EXPECTED.columns)
def test_version_2_files_keep_their_meaning(name):
    table = None if name == "label-propagation" else SECOND / "features.csv"
    predictions = own.predict(SECOND / f"{name}.safetensors", SECOND / "edges.csv", table)
    found = predictions.probabilities[EXPECTED.index, 0]
    np.testing.assert_allclose(found, EXPECTED[name], atol=1e-4)


@pytest.mark.parametrize(
    "change", [{"kind": "os.system"}, {"weights": []}, {"settings": {"hidden": 4}}, {"factor": "1"}]
)
def test_a_member_that_does_not_fit_is_refused(change, tmp_path):
    model = own.Model.load(SECOND / "appnp.safetensors")
    replace(model, members=[replace(model.members[0], **change)]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        own.Model.load(tmp_path / "model")


# Release 0.2.0 wrote the first two, with a pyarrow that recomposes accents and with one that does
# not. Never write any of them again.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("version_2_words/composed", [0.53122, 0.54501, 0.56811, 0.5803, 0.59452, 0.57708]),
        ("version_2_words/decomposed", [0.46966, 0.45696, 0.45542, 0.49038, 0.5081, 0.50838]),
        ("version_3/words", [0.51758, 0.5295, 0.55939, 0.55161, 0.56036, 0.57024]),
    ],
)
def test_a_model_splits_words_as_it_did_in_training(name, expected, tmp_path):
    folder, edges = Path(__file__).parent, list(zip("abcde", "bcdef", strict=True))
    own.Model.load(folder / f"{name}.safetensors").save(tmp_path / "saved again")
    for path in (folder / f"{name}.safetensors", tmp_path / "saved again"):
        predictions = own.predict(path, edges, folder / "version_2_words/nodes.csv")
        np.testing.assert_allclose(predictions.probabilities[:, 0], expected, atol=2e-5)
        assert set(predictions.to_pandas().label) <= ({1, 2} if "3" in name else {"1", "2"})


def test_a_version_2_model_still_finds_nodes_that_are_tuples():
    edges = [((0, 0), (0, 1)), ((0, 1), (1, 1)), ((1, 1), (2, 1))]
    assert own.predict(SECOND / "tuples.safetensors", edges).label.tolist() == list("aabb")


def test_a_model_with_a_changed_byte_is_refused(tmp_path):
    whole = (Path(__file__).parent / "version_3/words.safetensors").read_bytes()
    changed = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 7)
    ]
    for content in (*changed, whole.replace(b'version":"3"', b'version":"2"')):
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            own.Model.load(tmp_path / "model")


# Each has a member of every kind that auto makes for its task. Never write them again.
THIRD = Path(__file__).parent / "version_3"


@pytest.mark.parametrize(("part", "value"), [(2, 10**6), (4, 0), (4, 10**6)])
def test_a_tree_with_one_bad_branch_is_refused_when_it_is_read(part, value, tmp_path):
    model = own.Model.load(THIRD / "classification.safetensors")
    weights = next(member.weights for member in model.members if member.kind == "forest")
    for at in np.flatnonzero(weights[2] >= 0)[-4:]:
        whole = weights[part].copy()
        weights[part][at] = value
        model.save(tmp_path / "model")
        weights[part] = whole
        with pytest.raises(ValueError, match="damaged"):
            own.Model.load(tmp_path / "model")


@pytest.mark.parametrize("change", [{"trust": [1.0]}, {"doubt": np.nan}])
def test_a_calibration_that_does_not_fit_is_refused(change, tmp_path):
    model = own.Model.load(THIRD / "classification.safetensors")
    replace(model, calibration=replace(model.calibration, **change)).save(tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        own.Model.load(tmp_path / "model")


@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_version_3_files_keep_their_meaning(task):
    found = own.predict(
        THIRD / f"{task}.safetensors", SECOND / "edges.csv", SECOND / "features.csv"
    )
    found = found.high if task == "regression" else found.probabilities[:, 0]
    np.testing.assert_allclose(found, pd.read_csv(THIRD / "expected.csv")[task], atol=1e-4)
