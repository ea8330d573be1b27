"""Held-out fairness, accuracy and list quality on MovieLens, as means of three seeds."""

import time

import numpy as np

import equirec
from benchmarks.support import data_folder, print_table
from equirec.reading.columns.kinds import ITEMS, RATINGS, USERS
from equirec.reading.single import read_table

SEEDS = (0, 1, 2)
ATTRIBUTES = ["gender", "age", "occupation"]
CASES = (
    ("collaborative", "gender", 0),
    ("collaborative", "age", 0),
    ("als", "gender", 0),
    ("als", "age", 0),
    ("als", "95-5", 0),
    ("als", "gender", 2),
    ("bayes", "gender", 0),
)


def figures(report) -> list[float]:
    """R_grp's change, the three RMSEs, the least favoured group's change, and NDCG@10."""
    base, fair, best = (report["held_out"][name] for name in ("base", "fair", "best"))
    worst = max(fair["groups"][name]["loss"] / old["loss"] for name, old in base["groups"].items())
    ndcg = report["lists"]["all"]["fair"]["ndcg"] if report["lists"] else np.nan
    change = fair["r_grp"] / base["r_grp"] - 1
    return [change, base["rmse"], fair["rmse"], best["rmse"], worst**0.5 - 1, ndcg]


def row(labels: list[str], reports: list) -> list[str]:
    table = np.array([figures(report) for report in reports])
    change, base, fair, best, _, ndcg = table.mean(axis=0)
    return [
        *labels,
        f"{change:+.1%}",
        f"{base:.4f} → {fair:.4f} ({best:.4f})",
        f"{table[:, 4].max():+.2%}",
        "" if np.isnan(ndcg) else f"{ndcg:.3f}",
    ]


def joint_row(data, base: str) -> list[str]:
    """Several attributes in one run, and its time against that of the first alone."""
    reports, seconds = [], np.zeros(2)
    for seed in SEEDS:
        for number, group in enumerate((ATTRIBUTES[0], ATTRIBUTES)):
            start = time.perf_counter()
            report = equirec.FairRecommender(base, group=group, seed=seed).fit(data).report
            seconds[number] += time.perf_counter() - start
        reports.append(report["groupings"])
    tables = np.array([[figures(parts[spec]) for spec in ATTRIBUTES] for parts in reports])
    changes = [
        [e["against_base"] for part in parts.values() for e in part["effects"].values()]
        for parts in reports
    ]
    return [
        base,
        *(f"{change:+.1%}" for change in tables[:, :, 0].mean(axis=0)),
        f"{tables[:, 0, 2].mean():.4f}",
        f"{np.mean(changes, axis=0).max():+.2f}% ({np.max(changes):+.2f}%)",
        f"{seconds[1] / seconds[0]:.2f}",
    ]


def outside_reports(seed: int) -> list:
    """`adjust` on Surprise's SVD, with and without the ratings that it was trained on."""
    import surprise

    folder = data_folder("ml-1m")
    ratings = read_table(RATINGS, folder).drop("timestamp", strict=False)
    is_unseen = np.random.default_rng(seed).random(len(ratings)) < 0.2
    training, unseen = ratings.filter(~is_unseen), ratings.filter(is_unseen)
    trainset = surprise.Dataset.load_from_df(training.to_pandas(), surprise.Reader())
    svd = surprise.SVD(random_state=seed).fit(trainset.build_full_trainset())
    table = unseen.with_columns(prediction=np.array([each.est for each in svd.test(unseen.rows())]))
    common = {
        "users": read_table(USERS, folder),
        "items": read_table(ITEMS, folder),
        "group": "gender",
    }
    return [
        equirec.adjust(table, ratings=given, seed=seed, **common).report
        for given in (training, None)
    ]


def main() -> None:
    data, rows = equirec.load(data_folder("ml-1m")), []
    for base, group, max_harm in CASES:
        models = (
            equirec.FairRecommender(base, group=group, max_harm=max_harm, seed=seed)
            for seed in SEEDS
        )
        reports = [model.fit(data).report for model in models]
        rows.append(row([base, group, f"{max_harm}%"], reports))
    outside = zip(*map(outside_reports, SEEDS), strict=True)
    for label, reports in zip(("with", "without"), outside, strict=True):
        rows.append(row([f"Surprise SVD, {label} its ratings", "gender", "0%"], list(reports)))
    header = ["Base", "Groups", "Harm budget", "R_grp", "RMSE base → fair (best)"]
    print_table([*header, "Most harm to a group, any seed", "NDCG@10"], rows)
    print_table(
        ["Base", *ATTRIBUTES, "RMSE, fair", "Most harm (any seed)", "Time against one"],
        [joint_row(data, base) for base in ("collaborative", "als")],
    )


if __name__ == "__main__":
    main()
