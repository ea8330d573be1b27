"""The book's five recommenders, against the authors' predictions and against plain NumPy."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec.data.dataset import Scale, Tags
from equirec.data.ratings import Ratings
from equirec.errors import InputError, TooLargeError
from equirec.models.ratings.book.content import Content
from equirec.models.ratings.book.hybrids import Mixed, Weighted
from equirec.models.ratings.book.neighbours import Cascade, Collaborative
from equirec.models.ratings.book.shared import round_as_published
from equirec.models.ratings.predictor import Training

NAN = np.nan
each_of_five = pytest.mark.parametrize("kind", [Collaborative, Content, Weighted, Mixed, Cascade])


def sparse(matrix):
    users, items = np.nonzero(~np.isnan(matrix))
    return Ratings(users.astype("i4"), items.astype("i4"), matrix[users, items], *matrix.shape)


def training(matrix, tagged, low=1.0, high=5.0):
    """From users × items ratings, NaN where unknown, and an items × tags mask."""
    tagged = np.asarray(tagged, bool)
    starts = np.concatenate(([0], tagged.sum(axis=1).cumsum()))
    tags = Tags(tuple(map(str, range(tagged.shape[1]))), starts, tagged.nonzero()[1].astype("i4"))
    return Training(sparse(np.asarray(matrix, float)), tags, Scale(low, high))


def everything(predictor, shape):
    return predictor.predict_rows(np.arange(shape[0], dtype="i4"), shape[1])


def random_case(seed, n_users=70, n_items=40, n_tags=6, density=0.3):
    """Half stars from −2 to 2, so zeros too. Some users and items may have no rating or tag."""
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-4, 5, (n_users, n_items)) / 2
    matrix[rng.random(matrix.shape) > density] = NAN
    tagged = rng.random((n_items, n_tags)) < 0.3
    tagged[0, 0] = True
    return matrix, tagged


cases = st.builds(
    random_case,
    st.integers(0, 2**32),
    st.integers(1, 40),
    st.integers(1, 20),
    st.integers(1, 8),
    st.sampled_from([0.05, 0.3, 1.0]),
)


def plain_mean(weights, matrix):
    return weights @ np.nan_to_num(matrix) / (weights @ ~np.isnan(matrix))


def plain_profiles(matrix, tagged):
    return plain_mean(tagged.T * 1.0, matrix.T).T


def plain_neighbours(matrix, traits, own_traits, as_published=False):
    gaps = own_traits[:, None] - traits[None]
    similarity = 1 / (1 + np.sqrt(np.nansum(gaps**2, axis=2)))
    if not as_published:
        similarity[np.isnan(gaps).all(axis=2)] = 0
    return plain_mean(similarity, matrix)


def plain_content(matrix, tagged):
    rows = []
    for ratings, profile in zip(matrix, plain_profiles(matrix, tagged), strict=True):
        distances = np.sqrt(np.nansum(tagged * (ratings[:, None] - profile) ** 2, axis=1))
        rows.append(plain_mean(tagged * 1.0, plain_mean(tagged.T / (1 + distances), ratings)))
    return np.array(rows)


@np.errstate(invalid="ignore")
def plain(kind, matrix, tagged, own=None):
    """The default prediction for each row of `own`, with the users of `matrix` as neighbours."""
    own = matrix if own is None else own
    if kind is Cascade:
        return plain_neighbours(matrix, plain_profiles(matrix, tagged), plain_profiles(own, tagged))
    parts = np.array([plain_neighbours(matrix, matrix, own), plain_content(own, tagged)])
    return {
        Collaborative: parts[0],
        Content: parts[1],
        Weighted: np.nansum(parts, axis=0) / np.isfinite(parts).sum(axis=0),
        Mixed: np.fmin(*parts),
    }[kind]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6)


@each_of_five
def test_as_published_gives_the_authors_predictions(kind, real_data):
    songs = real_data / "songs"
    known = pl.read_csv(songs / "ratings.csv")
    matrix = np.full((59, 10), NAN)
    matrix[known["user"] - 1, known["item"] - 1] = known["rating"]
    tags = pl.read_csv(songs / "items.csv")["tags"].str.split("|").to_list()
    tagged = [[name in own for name in sorted(set().union(*tags))] for own in tags]
    authors = pl.read_csv(songs / "authors_predictions.csv", infer_schema_length=None)
    users, items = (authors[role].to_numpy().astype("i4") - 1 for role in ("user", "item"))

    predictor = kind(as_published=True).learn(training(matrix, tagged, 0, 5))
    errors = np.abs(predictor.predict(users, items) - authors[kind.name].to_numpy())

    assert len(errors) == 118
    assert errors.max() < 1e-9


@each_of_five
@given(cases)
def test_matches_plain_numpy(kind, case):
    predictor = kind().learn(training(*case, -2, 2))
    assert_close(everything(predictor, case[0].shape), plain(kind, *case))


@given(cases)
@np.errstate(invalid="ignore")
def test_published_flaws_match_plain_numpy(case):
    matrix, tagged = case
    predictor = Collaborative(as_published=True).learn(training(matrix, tagged, -2, 2))
    expected = round_as_published(plain_neighbours(matrix, matrix, matrix, as_published=True))
    assert_close(everything(predictor, matrix.shape), expected)


@pytest.mark.parametrize(
    ("as_published", "expected"), [(False, [2, 2, 2, NAN]), (True, [4, 4, 2, 0])]
)
def test_content_with_a_zero_an_unrated_tag_and_no_tag(as_published, expected):
    data = training([[4, 0, NAN, NAN]], [[1, 0], [1, 0], [1, 1], [0, 0]], 0, 4)
    assert_close(everything(Content(as_published=as_published).learn(data), (1, 4))[0], expected)


def test_published_rounding_takes_halves_up_despite_floating_point():
    values = np.array([1.005, 2.675, 0.1249999999996, 0.124999, -1.005, NAN])
    assert round_as_published(values).tolist() == [1.01, 2.68, 0.13, 0.12, -1.01, 0]


@each_of_five
@pytest.mark.parametrize("as_published", [False, True])
def test_a_prediction_depends_on_neither_other_pairs_nor_threads(kind, as_published, monkeypatch):
    matrix, tagged = random_case(1)
    predictor = kind(as_published=as_published).learn(training(matrix, tagged, -2, 2))
    monkeypatch.setenv("EQUIREC_THREADS", "1")
    expected = everything(predictor, matrix.shape)
    monkeypatch.setenv("EQUIREC_THREADS", "3")
    for count in (0, 1, 30, 3000):
        users, items = np.random.default_rng(0).integers(0, matrix.shape, (count, 2), "i4").T
        np.testing.assert_array_equal(predictor.predict(users, items), expected[users, items])


@each_of_five
def test_rescaled_ratings_give_rescaled_predictions(kind):
    matrix, tagged = random_case(2)
    predictor = kind().learn(training(25 * matrix + 50, tagged, 0, 100))
    assert_close((everything(predictor, matrix.shape) - 50) / 25, plain(kind, matrix, tagged))


@each_of_five
def test_equal_ratings_come_back_exactly(kind):
    """Otherwise a pass mark of 4 would drop an item that everyone gave a 4."""
    matrix, tagged = random_case(3)
    matrix[:, 0], tagged[1:, 0], tagged[0, 1:] = 1.5, False, False
    assert set(everything(kind().learn(training(matrix, tagged, -2, 2)), matrix.shape)[:, 0]) == {
        1.5
    }


@each_of_five
def test_newcomers_are_predicted_from_the_known_users(kind):
    (matrix, tagged), (own, _) = random_case(4), random_case(5, n_users=3)
    folded = kind().learn(training(matrix, tagged, -2, 2)).fold_in(sparse(own))
    expected = plain(kind, matrix, tagged, own)
    assert_close(everything(folded, own.shape), expected)
    assert_close(everything(folded.keep_users(np.arange(3) > 0), (2, 40)), expected[1:])


@each_of_five
def test_dropped_users_leave_no_trace(kind):
    matrix, tagged = random_case(6)
    kept = np.arange(len(matrix)) % 3 > 0
    predictor = kind().learn(training(matrix, tagged, -2, 2))
    everything(predictor, matrix.shape)
    remaining = everything(predictor.keep_users(kept), matrix[kept].shape)
    assert_close(remaining, plain(kind, matrix[kept], tagged))


@pytest.mark.parametrize(
    ("weight", "expected"), [(0, [5, NAN, 5]), (0.25, [4, 2, 5]), (1, [1, 2, NAN])]
)
def test_weight_is_the_collaborative_share(weight, expected):
    data = training([[5, NAN, NAN, NAN], [5, 1, 2, NAN]], [[1], [1], [0], [1]])
    assert_close(everything(Weighted(weight).learn(data), (1, 4))[0, 1:], expected)


@pytest.mark.parametrize("weight", [-0.1, 2, NAN, "half"])
def test_a_weight_that_is_no_share_is_refused(weight):
    with pytest.raises(InputError, match="from 0 to 1"):
        Weighted(weight=weight)


def test_mixed_lists_come_from_both_parts():
    matrix, tagged = random_case(7)
    sources = Mixed().learn(training(matrix, tagged, -2, 2)).list_sources()
    for source, kind in zip(sources, (Collaborative, Content), strict=True):
        assert_close(everything(source, matrix.shape), plain(kind, matrix, tagged))


@pytest.mark.parametrize("kind", [Content, Weighted, Mixed, Cascade])
def test_no_tags_are_refused(kind):
    with pytest.raises(InputError, match=f"{kind.name} recommender.*`items`"):
        kind().check(training([[1, 2]], np.zeros((2, 0))))


@pytest.mark.parametrize("kind", [Collaborative, Weighted, Mixed, Cascade])
def test_too_many_users_are_refused_with_an_estimate(kind):
    with pytest.raises(TooLargeError, match=r"2,000,000 users.* \d+ minutes.*als"):
        kind().check(training(np.ones((2_000_000, 1)), [[1]]))


def test_profiles_too_large_for_memory_are_refused():
    with pytest.raises(TooLargeError, match=r"20,000 tags, about \d+ GB.*als"):
        Cascade().check(training(np.ones((10_000, 1)), np.ones((1, 20_000))))


@pytest.mark.parametrize("kind", [Collaborative, Cascade])
def test_memory_stays_bounded_at_150_000_users(kind):
    matrix, tagged = random_case(8, n_users=150_000, n_items=10, n_tags=3)
    data = training(matrix, tagged, -2, 2)
    kind().learn(training(matrix[:5], tagged)).predict_rows(np.zeros(1, "i4"), 10)
    tracemalloc.start()
    try:
        rows = everything(kind().learn(data), (20, 10))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    np.testing.assert_allclose(rows[:3], plain(kind, matrix, tagged, matrix[:3]), atol=1e-5)
