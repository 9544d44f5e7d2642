from collections import Counter

import numpy as np
from hypothesis import given, strategies as st

from labcapture.data.splits import PAPER_COUNTS, SPLITS, assign_splits

FRACTIONS = np.array(PAPER_COUNTS) / sum(PAPER_COUNTS)


def fractions(splits):
    return np.array([splits.count(name) for name in SPLITS]) / len(splits)


def test_the_papers_proportions_hold_overall_and_in_each_label():
    rng = np.random.default_rng(0)
    labels, sources = [str(n) for n in rng.zipf(1.4, 20_000) % 80], [str(n) for n in rng.integers(0, 14_000, 20_000)]
    splits = assign_splits(labels, sources)
    np.testing.assert_allclose(fractions(splits), FRACTIONS, atol=0.002)
    for label, count in Counter(labels).items():
        in_label = fractions([split for split, one in zip(splits, labels, strict=True) if one == label])
        assert in_label.all()
        np.testing.assert_allclose(in_label, FRACTIONS, atol=0.02 + 2 / count)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("0123456789")), max_size=40), st.integers(0, 9))
def test_a_photograph_stays_in_one_split_whatever_the_order(rows, seed):
    labels, sources = [label for label, _ in rows], [source for _, source in rows]
    splits = assign_splits(labels, sources, seed)
    assert len(set(zip(sources, splits, strict=True))) == len(set(sources))
    assert assign_splits(labels[::-1], sources[::-1], seed) == splits[::-1]


def test_rare_labels_go_to_train_first_and_then_to_every_split():
    splits = assign_splits(["one", *["three"] * 3, *["many"] * 50], [str(n) for n in range(54)])
    assert (splits[0], set(splits[1:4])) == ("train", set(SPLITS))


def test_another_seed_gives_another_split():
    names = [str(n) for n in range(50)]
    assert assign_splits([""] * 50, names, 0) != assign_splits([""] * 50, names, 1)
