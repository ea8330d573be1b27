"""Fair top-N lists from interactions: of any ranker's candidates, or of a base that is trained."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from equirec.api.fitted import FairModel
from equirec.api.of_lists import configure
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.options import Objective, Split, Target
from equirec.progress import Progress, silent
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load, load_lists
from equirec.reading.options import Columns, Layout, Missing, Words, options_among


class Reranker(FairModel):
    """Top-N lists that are fairer to groups of users and to providers, with the evidence for it.

    `equirec.rerank` returns one, for the candidates of any ranker. On interactions alone it trains
    its own base, which is what `FairRecommender` does with them.

    Args:
        recommender: The base: `implicit-als` (the default), `item-knn`, `popular` or `blend`, by
            name or as an object; or your own object with `fit(interactions)` and
            `recommend(users, n)`, or its `"module:Class"`.
        group, n, providers, target, floors, visits, keep_order: As in `equirec.rerank`.
        spend, max_harm, objective, repeats, seed, title: The same.
        split: Without feedback, hold out a fifth of the interactions: by `time`, which is the
            default where they have timestamps, or at `random`.

    Attributes:
        report: The held-out evidence, once `fit` has run.

    Example:
        >>> import equirec
        >>> from equirec.data.sample import play_tables
        >>> plays = play_tables()
        >>> data = equirec.load(plays["history"], users=plays["users"], items=plays["items"])
        >>> model = equirec.Reranker("item-knn", group="gender", providers="artist").fit(data)
        >>> model.recommend("u1", n=3).columns
        ['user', 'rank', 'item', 'score', 'source', 'name']
    """

    kind = "Reranker"

    def __init__(
        self,
        recommender: Any = None,
        *,
        group: str | Sequence[str] | None = None,
        n: int = 10,
        providers: str | Sequence[str] | None = None,
        target: Target = "demand",
        floors: Mapping[str, float] | None = None,
        visits: str = "auto",
        keep_order: bool = False,
        spend: float | None = None,
        max_harm: float | None = None,
        objective: Objective = "fairness",
        repeats: bool = False,
        split: Split | None = None,
        seed: int = 0,
        title: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        self.title = given.pop("title")
        self.recommender, self.options = configure(**given)

    def fit(
        self, data: Dataset | Source, *, progress: Progress = silent, scheduler: str | None = None
    ) -> Self:
        """Choose the lists on one half of the users and judge them on the other, and then on all.

        Args:
            data: Interactions from `equirec.load`, with any users, items and feedback; or a file
                or frame of them.
            progress: Called with each stage's name and the share done. Raising in it cancels.
            scheduler: The address of a Dask scheduler to train on.

        Returns:
            This model, trained and with its `report`.
        """
        data = data if isinstance(data, Dataset) else load(data, implicit=True)
        return self._fit(
            "interactions", (self.recommender, self.options), data, progress, scheduler
        )


def rerank(
    candidates: Source,
    *,
    history: Source,
    feedback: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    n: int = 10,
    group: str | Sequence[str] | None = None,
    providers: str | Sequence[str] | None = None,
    target: Target = "demand",
    floors: Mapping[str, float] | None = None,
    visits: str = "auto",
    keep_order: bool = False,
    spend: float | None = None,
    max_harm: float | None = None,
    objective: Objective = "fairness",
    repeats: bool = False,
    seed: int = 0,
    title: str | None = None,
    progress: Progress = silent,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
    positive: Words | None = None,
    negative: Words | None = None,
    goal: Words | None = None,
    min_rating: float | None = None,
) -> Reranker:
    """Put any ranker's candidates in a better order, and spend the gain on fairness.

    The better a group is served, the more of its gain buys exposure for providers who are shown
    too little.

    Args:
        candidates: user, item, and rank or score. Give about ten times `n` for each user.
        history: What users had before the candidates were made: user, item, and any count and
            timestamp.
        feedback: What they chose afterwards. Without it there is no gain and no evidence on
            quality, and only exposure is mended.
        users: A user column, and the attributes to group by.
        items: An item column, and the column of providers.
        n: The length of a list, up to 200.
        group: A SPEC such as `"gender"`, `"age:25,40"` or `"95-5"`, or a list of them.
        providers: A column of `items`, `"item"` (each item alone, the default) or `"80-20"`; or a
            list of them.
        target: What a provider is due: its share of the history (`"demand"`), its share of the
            items (`"catalogue"`), or an `"equal"` share.
        floors: The least percent of all exposure for some items, such as `{"size=small": 25}`.
            The key `"new"` stands for items with under five users.
        visits: How often each user is shown a list: `"auto"` (by their recent active days, if the
            history has timestamps), `"none"`, or a column of `users`.
        keep_order: Take the candidates' ranking as the relevance, so that only prices move it.
        spend: The percent of the gain that goes to providers, unless levelling the groups takes
            more. The default is 50 with `providers`, and else what keeps the shortfall from rising.
        max_harm: The percent by which a group's lists may fall below the base's; by default 0.
            With `keep_order` or without feedback, the percent of summed score that may be lost; by
            default 2.
        objective: `fairness` levels the groups. `accuracy` treats everyone alike.
        repeats: Whether a list may hold what its user has had before.
        seed: The same seed and data give the same result.
        title: What the report is about. By default, the files' names.
        progress: Called with each stage's name and the share done. Raising in it cancels.
        columns, missing, layout, sheet, encoding, delimiter, time_format: How to read the tables,
            as in `equirec.load`.
        positive, negative, goal, min_rating: Which events count, as there too.

    Returns:
        A Reranker, with `report`, `recommend` and `save`.

    Example:
        >>> import equirec
        >>> from equirec.data.sample import play_tables
        >>> plays = play_tables()
        >>> candidates = equirec.Popular().fit(plays["history"]).recommend(n=100)
        >>> model = equirec.rerank(candidates, **plays, providers="artist")
        >>> base, fair = (model.report["held_out"][each] for each in ("base", "fair"))
        >>> fair["all"]["ndcg"] > base["all"]["ndcg"], model.report.verdict
        (True, 'reduced')
    """
    reading = options_among(locals())
    model = Reranker(
        group=group,
        n=n,
        providers=providers,
        target=target,
        floors=floors,
        visits=visits,
        keep_order=keep_order,
        spend=spend,
        max_harm=max_harm,
        objective=objective,
        repeats=repeats,
        seed=seed,
        title=title,
    )
    if history is None:
        raise InputError("Re-ranking needs ", Option("history"), ": what users had before.")
    progress("Reading", 0.0)
    tables = {"history": history, "feedback": feedback, "users": users, "items": items}
    data = load_lists(candidates, as_candidates=True, **tables, **reading)
    return model.fit(data, progress=progress)
