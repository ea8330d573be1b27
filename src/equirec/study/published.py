"""Tables 1 to 6 of Massolari & Santos (2024), chapter 5, as printed; and why ours differ."""

import polars as pl

CITATION = (
    "Gabriel Guimarães Massolari and Rafael Vargas Mesquita dos Santos, Implementação de um "
    "algoritmo de equidade para sistemas de recomendação, Quipá Editora, 2024, "
    "ISBN 978-65-5376-310-4"
)
GROUPS = ("50-50", "95-5")
RECOMMENDERS = ("collaborative", "content", "cascade")
CANDIDATES = (10, 25, 50, 75, 100)
REPETITIONS = 10
FIGURES = {"50-50": 7, "95-5": 8}

# The starting R_grp and RMSE; then, for each k, the mean, σ and percent change of each.
_TABLES = {
    ("50-50", "collaborative"): (
        (5.00393, 1.27538),
        (3.53696, 1.71284, -29.31, 1.01635, 0.000027, -20.31),
        (3.468908, 0.78914, -30.67, 0.9899, 0.000008, -22.38),
        (3.21427, 0.11692, -35.76, 0.9729, 0.00001, -23.71),
        (3.2357, 0.16397, -35.33, 0.9670, 0.000007, -24.17),
        (3.0948, 0.2316, -38.15, 0.9652, 0.000007, -24.31),
    ),
    ("50-50", "content"): (
        (3.498525, 2.09386),
        (0.2007642, 0.3969465236, -94.26, 1.2243195, 0.0009146, -41.52),
        (0.00159, 0.0000001, -99.95, 1.149321, 0.0001393, -45.10),
        (0.00127, 0.00000003, -99.96, 1.11909, 0.0000632, -46.55),
        (0.00122, 0.00000002, -99.96, 1.110028, 0.0000141, -46.98),
        (0.001215, 0.00000001, -99.96, 0.900989, 0.179566, -56.96),
    ),
    ("50-50", "cascade"): (
        (5.53471, 1.26593),
        (4.216007, 0.6352425, -23.82, 1.022295, 0.0008878, -19.24),
        (4.029765, 0.4517498, -27.19, 0.98563, 0.0000151, -22.14),
        (3.620529, 0.1117453, -34.58, 0.967855, 0.00001735, -23.54),
        (3.4074, 0.1470787, -38.43, 0.96515, 0.00001165, -23.75),
        (3.458246, 0.13203911, -37.51, 0.959566, 0.00000365, -24.20),
    ),
    ("95-5", "collaborative"): (
        (0.05498, 1.40273),
        (0.041472, 0.0000004, -24.56, 1.3065816, 0.00002517, -6.85),
        (0.037957, 0.0000002, -30.96, 1.2891, 0.00122547, -8.10),
        (0.036121, 0.0000004, -34.30, 1.264389, 0.0000306, -9.86),
        (0.0351147, 0.0000002, -36.13, 1.255781, 0.0000186, -10.47),
        (0.034417, 0.0000001, -37.40, 1.250007, 0.000009, -10.88),
    ),
    ("95-5", "content"): (
        (0.20933, 1.9037),
        (0.053647, 0.00000109, -74.37, 1.3591, 0.00004319, -28.60),
        (0.046747, 0.00000142, -77.66, 1.313822, 0.0000671, -30.98),
        (0.042978, 0.00000103, -79.46, 1.287031, 0.00005592, -32.39),
        (0.041358, 0.00000053, -80.24, 1.274966, 0.0000306, -33.02),
        (0.040597, 0.00000002, -80.60, 1.269205, 0.0000168, -33.32),
    ),
    ("95-5", "cascade"): (
        (0.00453, 1.35301),
        (0.001461, 0.00000017, -67.74, 1.152505, 0.11262306, -14.81),
        (0.001368, 0.00000004, -69.80, 1.22611, 0.0000303, -9.37),
        (0.001274, 0.00000001, -71.87, 1.214875, 0.00000272, -10.20),
        (0.001156, 0.00000001, -74.48, 1.208628, 0.00000458, -10.67),
        (0.001186, 0.000000007, -73.81, 1.20455, 0.0000118, -10.97),
    ),
}
DIFFERENCES = (
    "The draws. The book's random numbers are not published, so only means can be compared.",
    "The objective. Equations 10 and 11 minimise R_grp, which is objective fairness. The code in "
    "the appendix minimises a function of the total loss, with no term for groups, which is "
    "objective accuracy. Both are shown.",
    "The direction. The authors' code takes it from the error on a user's last item. Here "
    "predictions move against the user's mean error.",
    "The starting RMSE. That of Tables 1 to 3 is the workbook's times √(118/120), as if two more "
    "ratings had been counted than the 118 there are. Ours is the workbook's.",
    "The starting R_grp. That of Tables 1 to 3 (5.00, 3.50, 5.53) does not follow from equation "
    "10, which gives the workbook's values and ours. It has the size of a variance of summed "
    "losses, so compare percentages.",
    "The deviations. Most of the book's σ for RMSE have the size of the square of ours, so they "
    "may be variances.",
    "Two rows. Table 2 at k = 100 and Table 6 at k = 10 have an RMSE well below the trend of their "
    "other rows, with a σ thousands of times as large. We do not reach Table 2's value under "
    "either objective, and cannot explain it.",
    "The 95-5 split. The ratings that each user revealed for Tables 4 to 6 are not published. "
    "Here three users drawn by the seed reveal 8 ratings, the others 5, and the rest is feedback. "
    "The starting figures therefore differ, and change with the seed.",
)


def book_tables() -> pl.DataFrame:
    """A row for each grouping, recommender and k, with the number of its table."""
    figures = [f"{name}_{part}" for name in ("r_grp", "rmse") for part in ("mean", "sd", "change")]
    columns = [f"book_{name}" for name in ("table", "r_grp_base", "rmse_base", *figures)]
    rows = [
        (*case, k, number, *start, *line)
        for number, (case, (start, *lines)) in enumerate(_TABLES.items(), 1)
        for k, line in zip(CANDIDATES, lines, strict=True)
    ]
    return pl.DataFrame(rows, ["group", "recommender", "k", *columns], orient="row")
