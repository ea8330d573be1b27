"""The sections of a run's report that go group by group."""

from equirec.evaluation.figures import Figures
from equirec.report import charts, words
from equirec.report.documents import RunDocument
from equirec.report.layout import Axis, Boxes, Intervals, RowChart, Section, Table
from equirec.report.shared_sections import added_measures, small_groups, weighting


def losses_section(document: RunDocument, names: list[str], others: str) -> Section:
    held_out = document["held_out"]
    base = held_out["base"]["groups"]
    added = added_measures(held_out["base"])
    titles = [f"RMSE, {variant}" for variant in held_out]
    titles += [f"{key}, {variant}" for key in added for variant in ("base", "fair")]
    series = {v: charts.points(block["groups"], names, "rmse") for v, block in held_out.items()}

    def row(name: str) -> list[str]:
        entries = [block["groups"][name] for block in held_out.values()]
        cells = [words.estimate(entry, "rmse") for entry in entries[:2]]
        cells += [words.number(entry["rmse"]) for entry in entries[2:]]
        cells += [words.estimate(entry, key) for key in added for entry in entries[:2]]
        return [name, f"{base[name]['users']:,}", f"{base[name]['ratings']:,}", *cells]

    best = '; "best" gives everyone the most accurate prediction found' * ("best" in held_out)
    return Section(
        "Each group's error, held out",
        [
            f'"base" is the recommender as it was; "fair" is the adjusted one{best}.',
            RowChart(
                names,
                [Intervals(Axis("Error on held-out ratings, RMSE (left is better)"), series)],
                "Each group's error, with its 95% interval. Equal service would line up the marks "
                f"of one shape.{others}",
            ),
            Table(
                ["Group", "Users", "Ratings", *titles],
                [row(name) for name in names],
                f"In brackets: 95% intervals, from resampling users.{weighting(document)}{others}",
            ),
            small_groups(held_out["base"]),
        ],
    )


def effects_section(document: RunDocument, names: list[str]) -> Section:
    effects, steps = document["effects"], document["method"].get("steps")
    titles = {"against_base": "Change from base", "against_best": "Denied, against best"}
    keys = [key for key in titles if key in effects[names[0]]]
    panels = [
        Intervals(
            Axis(f"{titles[key]} (% of RMSE)"), {"fair": charts.points(effects, names, key)}, 0
        )
        for key in keys
    ]

    def row(name: str) -> list[str]:
        step = [words.share(steps.get(name))] if steps else []
        return [name, *step, *(words.estimate(effects[name], key, words.change) for key in keys)]

    caption = "A change below 0 is a gain: the group's error fell."
    if "against_best" in keys:
        caption += " Denied is how much larger its error is than it could have been."
    legend = "Held-out RMSE, with 95% intervals."
    if steps:
        legend += " A step of 0% is base and 100% is best; below 0, predictions are less personal."
        legend += " It is the mean over a group's users." * ("step_ranges" in document["method"])
    header = ["Group", *(["Step towards best"] if steps else []), *(titles[key] for key in keys)]
    return Section(
        "What each group gains" + ", and what it is denied" * ("against_best" in keys),
        [
            RowChart(names, panels, caption),
            Table(header, [row(name) for name in names], legend),
        ],
    )


def spread_section(document: RunDocument, names: list[str]) -> Section:
    blocks = {variant: document["held_out"][variant] for variant in ("base", "fair")}
    series = {
        variant: [
            block["user_rmse_quantiles"],
            *(block["groups"][name]["rmse_quantiles"] for name in names),
        ]
        for variant, block in blocks.items()
    }
    axis = Axis("A user's own error on held-out ratings, RMSE", from_zero=True)
    before, after = (block["r_indv"] for block in blocks.values())
    return Section(
        "How errors spread over users",
        [
            "A group's mean hides how much its members differ. The inequality between single "
            f"users (R_indv) {words.movement(before, after)}: from {words.number(before)} to "
            f"{words.number(after)}.",
            RowChart(
                ["All users", *names],
                [Boxes(axis, series)],
                "The mark is the median user. The thick line spans the middle half of users, and "
                "the thin one 90% of them.",
            ),
        ],
        in_text=False,
    )


def lists_section(document: RunDocument, names: list[str]) -> Section | None:
    if not (lists := document["lists"]):
        return None
    entries = [("All users", lists["all"]), *((name, lists["groups"][name]) for name in names)]
    keys = [key for key in lists["all"]["fair"] if not key.endswith("_interval")]
    n, variants = lists["n"], [v for v in ("base", "fair", "popular") if v in lists["all"]]
    popular = '"popular" lists the most rated items that a user has not rated. '

    def row(name: str, entry: Figures, variant: str) -> list[str]:
        mean = entry["relevant_per_user"]
        liked = words.TOO_LITTLE if mean is None else f"{mean:,.1f}"
        figures = [words.give_or_take(entry[variant], key) for key in keys]
        if variant == "base":
            return [name, variant, f"{entry['judged_users']:,}", liked, *figures, ""]
        changed = words.share(entry["changed"]) if variant == "fair" else ""
        return ["", variant, "", "", *figures, changed]

    titles = [
        key.upper() if key in ("ndcg", "auc") else key.capitalize().replace("_", " ")
        for key in keys
    ]
    return Section(
        f"Top-{n} lists, held out",
        [
            Table(
                ["Group", "List", "Users", "Liked", *titles, "Changed"],
                [row(*entry, variant) for entry in entries for variant in variants],
                "Lists are measured, not equalised; ± spans the 95% interval. "
                + popular * ("popular" in variants)
                + "Liked is the mean number of held-out items "
                "that a user rated highly. NDCG, precision and recall say how many of those a list "
                "found, and depend on that number; AUC, the chance that a liked item outranks an "
                "unrated one, does not. Coverage is the share of items listed for anyone, and "
                f"grows with a group's size. Changed is the share of a top {n} that is new.",
                labels=2,
            )
        ],
    )
