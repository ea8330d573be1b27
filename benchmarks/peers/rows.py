"""What is compared with what. An entry is (label, library, its function in with_LIBRARY.py)."""

from typing import NamedTuple

Entry = tuple[str, str, str]


class Row(NamedTuple):
    """Ratios are to the first entry, which is equirec's."""

    title: str
    entries: list[Entry]
    data: str = "ml-1m"


_LENSKIT_FIT = ("LensKit BiasedMF", "lenskit", "fit_factors")

ROWS = {
    "factors": Row(
        "Fit a factor model to RMSE ≤ 0.863",
        [
            ("equirec `als`, quickest setting", "equirec", "fit_quick_als"),
            ("equirec `als`, defaults", "equirec", "fit_als"),
            ("Cornac MF, quickest setting", "cornac", "fit_factors"),
            ("Surprise SVD, the same setting", "surprise", "fit_factors"),
            _LENSKIT_FIT,
        ],
    ),
    "bayes": Row(
        "Fit `bayes` to RMSE ≤ 0.828",
        [
            ("equirec `bayes`, 30 factors and 12 sweeps", "equirec", "fit_quick_bayes"),
            ("equirec `bayes`, defaults", "equirec", "fit_bayes"),
            _LENSKIT_FIT,
        ],
    ),
    "neighbours": Row(
        "User neighbourhoods: fit, predict 200,000 pairs",
        [
            ("equirec `collaborative`, all neighbours", "equirec", "neighbours"),
            ("Cornac UserKNN, top 40", "cornac", "neighbours"),
            ("LensKit UserKNN, top 40", "lenskit", "neighbours"),
        ],
    ),
    "predict": Row(
        "Predict 200,000 pairs, factor model",
        [
            ("equirec `als`", "equirec", "predict"),
            ("Cornac MF, `score` for each user", "cornac", "predict_by_user"),
            ("Cornac MF, `rate` for each pair", "cornac", "predict_by_pair"),
            ("Surprise SVD", "surprise", "predict"),
            ("LensKit BiasedMF", "lenskit", "predict"),
        ],
    ),
    "top": Row(
        "Top 10 for all users, by one factor model",
        [
            ("equirec `als`, by rating", "equirec", "top_ten_by_rating"),
            ("implicit ALS, 32 factors", "implicit", "top_ten_as_small"),
            ("Cornac MF", "cornac", "top_ten"),
            ("LensKit BiasedMF", "lenskit", "top_ten"),
        ],
    ),
    "lists": Row(
        "Top 10 for all users, default lists",
        [
            ("equirec `als` and ranker", "equirec", "top_ten"),
            ("implicit ALS, 96 factors", "implicit", "top_ten"),
        ],
    ),
    "ranker": Row(
        "Fit the list ranker",
        [
            ("equirec ranker", "equirec", "fit_ranker"),
            ("implicit ALS, quickest setting as good", "implicit", "fit_ranker"),
        ],
    ),
    "blend": Row(
        "Gowalla: fit, and top 20 for all users",
        [
            ("equirec `blend`", "equirec", "whole_blend"),
            ("equirec `implicit-als`", "equirec", "whole_als"),
            ("implicit ALS, defaults", "implicit", "whole_als"),
        ],
        "gowalla",
    ),
    "knn": Row(
        "Gowalla: the same with 200 item neighbours",
        [
            ("equirec `item-knn`", "equirec", "whole_knn"),
            ("implicit CosineRecommender", "implicit", "whole_knn"),
        ],
        "gowalla",
    ),
}
