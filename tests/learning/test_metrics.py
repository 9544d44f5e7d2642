import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.utils.class_weight import compute_class_weight

from labcapture.learning.inputs.targets import class_weights
from labcapture.learning.scoring import metrics
from labcapture.learning.studies.probes import Truth, cross_validated, ridge_outputs
from labcapture.learning.studies.verdict import Tradeoff, accuracy_at, compare_with_defocus
from labcapture.learning.training import linear_probe as probe


@given(st.integers(0, 2**32), st.integers(2, 60), st.sampled_from([2, 5, 1000]))
def test_average_precision_matches_scikit_learn_with_ties_and_resamples(seed, count, levels):
    rng = np.random.default_rng(seed)
    positive, scores, counts = rng.random(count) < 0.4, rng.integers(0, levels, count), rng.integers(0, 3, (2, count))
    positive[0], counts[:, 0] = True, 1
    assert metrics.average_precision(positive, scores) == pytest.approx(sk.average_precision_score(positive, scores))
    repeated = [sk.average_precision_score(positive.repeat(row), scores.repeat(row)) for row in counts]
    assert metrics.average_precision(positive, scores, counts) == pytest.approx(repeated)


def test_the_interval_has_the_binomial_width_and_widens_when_crops_share_photographs():
    hits, among = np.arange(400) < 200, np.ones(400, bool)
    for crops in (1, 4):
        counts = metrics.resample_counts([str(n // crops) for n in range(400)])
        low, high = metrics.interval(metrics.hit_rate(hits, among, counts))
        assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.25 * crops / 400), rel=0.15)


def test_class_weights():
    ours = class_weights("person", np.array([70, 30]), 1)
    balanced = compute_class_weight("balanced", classes=np.arange(2), y=[0] * 70 + [1] * 30)
    assert ours / ours.sum() == pytest.approx(balanced / balanced.sum())
    counts = np.array([4, 16, 0, 1000])
    assert class_weights("attacker", counts, 3) * counts == pytest.approx([2, 4, 0, 3])


def test_the_head_is_scikit_learns_logistic_regression(monkeypatch):
    monkeypatch.setattr(probe, "_PENALTIES", (3.0,))
    rng = np.random.default_rng(0)
    numbers = np.arange(90) % 3
    embeddings = 7 + 5 * (rng.normal(size=(90, 6)) + np.eye(6)[numbers])
    split = torch.tensor(embeddings).float(), torch.tensor(numbers), torch.ones(90)
    head = probe.fit_head(3, split, split)
    scaled = embeddings / embeddings.std(axis=0).mean()
    expected = LogisticRegression(C=1 / 3, tol=1e-8).fit(scaled, numbers).predict_proba(scaled)
    assert torch.nn.functional.linear(split[0], **head).softmax(1).numpy() == pytest.approx(expected, abs=2e-3)


def test_the_defocus_curve_gives_its_lowest_accuracy_at_the_designs_ap():
    ap, accuracy = np.array([0.9, 0.7, 0.5]), np.array([0.6, 0.4, 0.1])
    assert [accuracy_at(at, ap, accuracy) for at in (0.95, 0.8, 0.7, 0.6)] == pytest.approx([0.6, 0.5, 0.4, 0.25])
    assert accuracy_at(0.8, np.array([0.9, 0.7, 0.85]), accuracy) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("design", "outcome"),
    [
        ((0.8, 0.3), "better"),
        ((0.8, 0.7), "worse"),
        ((0.8, 0.49), "undecided"),
        ((0.3, 0.02), "out of range"),
        ((0.99, 0.8), "undecided"),
    ],
)
def test_each_outcome_of_the_verdict(design, outcome):
    scatter = np.random.default_rng(0).normal(0, 0.02, (4, 2, 200)) * (np.arange(200) > 0)
    points = np.array([design, (0.9, 0.6), (0.7, 0.4), (0.5, 0.1)])[..., None] + scatter
    assert compare_with_defocus(points[0], points[1:]).outcome == outcome


def test_an_attacker_near_chance_gives_no_verdict():
    scatter = np.random.default_rng(0).normal(0, 0.02, (3, 2, 200)) * (np.arange(200) > 0)
    points = np.array([(0.8, 0.1), (0.9, 0.3), (0.5, 0.28)])[..., None] + scatter
    assert compare_with_defocus(points[0], points[1:], chance=(0.3, 0.2)).outcome == "better"
    verdict = compare_with_defocus(points[0], points[1:], chance=(0.3, 0.28))
    assert (verdict.outcome, "near chance" in str(verdict)) == ("undecided", True)
    assert "the task is near chance" in str(compare_with_defocus(points[0], points[1:], chance=(0.89, 0.2)))


def test_a_design_that_can_be_restored_loses_its_lead():
    def verdict(design, defocus):
        views = {"unobscured": [(0.9, 0.6)], "simulated": design, "defocus": defocus}
        resampled = {name: np.repeat(np.array(scores)[..., None], 9, axis=2) for name, scores in views.items()}
        return Tradeoff(resampled, {}, ["unobscured", "defocus"], {"ap": 0.3, "accuracy": 0.1}).verdict

    assert "lead is +20.0 points" in str(verdict([(0.8, 0.3)], [(0.7, 0.4)]))
    assert "lead is -5.0 points" in str(verdict([(0.8, 0.3), (0.7, 0.55)], [(0.7, 0.4), (0.6, 0.3)]))
    assert "lead is +25.0 points" in str(verdict([(0.8, 0.3), (0.7, 0.2)], [(0.7, 0.4), (0.6, 0.5)]))


def test_the_probes_are_scikit_learns_cross_validated_ridge():
    rng = np.random.default_rng(0)
    classes, folds = np.arange(90) % 4, rng.integers(0, 5, 90)
    features = rng.normal(size=(90, 6)) + np.eye(6)[classes]
    best, last = ridge_outputs(features, classes, folds)
    expected = cross_val_predict(Ridge(6.0), features, np.eye(4)[classes], cv=PredefinedSplit(folds))
    assert last[1] == pytest.approx(expected[:, -1], abs=1e-6)
    assert np.array_equal(best[1], expected.argmax(1))


def test_a_probe_never_trains_on_a_copy_of_the_image_that_it_scores():
    rng = np.random.default_rng(0)
    labels, features = rng.choice(list("abcd"), 100).repeat(2), rng.normal(size=(100, 300)).repeat(2, axis=0)
    for groups, accuracy in ((np.arange(200), 0.9), (np.arange(200) // 2, 0.25)):
        truth = Truth(labels == "a", labels, np.ones(200, bool), groups)
        assert truth.scores(*cross_validated(features, truth, 0))[1] == pytest.approx(accuracy, abs=0.12)
