"""The splits, and the scores on held-out labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from fastppr.own.holdout import hold_out, validation_folds, without
from fastppr.own.scores import of_classes
from fastppr.training.metrics import calibration_error, wilson_interval


@given(st.lists(st.integers(-1, 6), min_size=1), st.integers(0, 9))
def test_the_splits_are_disjoint_and_leave_every_class_to_train_on(classes, seed):
    labels = np.array(classes)
    test = hold_out(labels, seed)
    folds = validation_folds(without(labels, test), seed)
    aside = np.concatenate([test, *folds])
    assert len(set(aside)) == len(aside)
    assert (labels[aside] >= 0).all()
    for fold in folds:
        assert set(without(without(labels, test), fold)) - {-1} == set(classes) - {-1}
    for label in set(classes) - {-1}:
        assert abs(sum(labels[test] == label) - classes.count(label) / 5) < 1


def test_scores_expose_a_model_that_only_names_the_commonest_class():
    held_out = of_classes(
        np.tile([0.8, 0.1, 0.1], (20, 1)), np.array([0] * 18 + [1] * 2), 0, "abcde"
    )
    assert (held_out.count, held_out.accuracy, held_out.majority_accuracy) == (20, 0.9, 0.9)
    assert (held_out.balanced_accuracy, held_out.untested_classes, held_out.auc) == (0.5, 1, None)
    assert held_out.interval == pytest.approx((0.699, 0.972), abs=1e-3)
    assert held_out.calibration_error == pytest.approx(0.1)


def test_f1_and_auc_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    second = rng.random(200).round(1)
    truth = (rng.random(200) < second**2).astype(int)
    held_out = of_classes(np.column_stack([1 - second, second]), truth, 0, "abcde")
    assert held_out.auc == pytest.approx(metrics.roc_auc_score(truth, second))
    assert held_out.f1 == pytest.approx(metrics.f1_score(truth, second > 0.5, average="macro"))
    assert held_out.average_precision == pytest.approx(
        metrics.average_precision_score(truth, second)
    )
    expected = np.transpose(metrics.precision_recall_fscore_support(truth, second > 0.5))
    found = [list(held_out.by_class[name].values()) for name in "ab"]
    np.testing.assert_allclose(found, expected[:, [0, 1, 3]])
    assert f"macro F1 {held_out.f1:.1%}; AUC {held_out.auc:.3f}" in str(held_out)


def test_too_much_and_too_little_confidence_do_not_cancel():
    probabilities = np.array([[1, 0], [1, 0], [0.6, 0.4], [0.6, 0.4]])
    assert calibration_error(probabilities, np.array([0, 1, 0, 0])) == pytest.approx(0.45)


def test_scores_count_a_class_that_is_only_predicted_as_scikit_learn_does():
    truth, predicted = np.array([0, 0, 0, 1, 1, 4]), np.array([0, 0, 2, 1, 0, 1])
    held_out = of_classes(np.eye(5)[predicted], truth, 0, "abcde")
    assert held_out.f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert held_out.balanced_accuracy == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    assert held_out.untested_classes == 2


@pytest.mark.parametrize(("right", "count"), [(0, 1), (1, 1), (0, 7), (3, 7), (1490, 1525)])
def test_wilsons_interval_is_that_of_scipy(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right / count, count) == pytest.approx(tuple(expected), abs=1e-12)
