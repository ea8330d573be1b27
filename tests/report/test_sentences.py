"""No sentence of a run's opening contradicts its JSON, on generated runs and on real ones."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import equirec
from equirec.fairness.ratings.best import Predictions
from equirec.fairness.ratings.calibrated import Calibrated
from equirec.fairness.ratings.method import Sample
from equirec.fairness.ratings.training import repairable_groupings
from equirec.options import RunOptions
from equirec.report.documents import by_grouping
from equirec.report.ratings.run_document import run_document
from equirec.report.result import Report
from equirec.report.words import percent
from equirec.storage.archive import unpack
from tests.examples import dataset

SIZES = ([60, 60], [90, 30, 30], [40, 40, 2], [3, 3], [25] * 7, [6, 6])
STORED = sorted((Path(__file__).parents[1] / "model" / "stored").glob("*/*.zip"))


def generated(seed):
    """Teams differ in noise, in what a better model can remove, and in which way they err."""
    random = np.random.default_rng(seed)
    sizes = SIZES[seed % len(SIZES)]
    teams, items = np.repeat(np.arange(len(sizes)), sizes), random.choice([6, 24])
    users = np.arange(len(teams))
    table = {"user": users.repeat(items), "item": np.tile(np.arange(items), len(users))}
    table["rating"] = random.integers(1, 6, len(users) * items)
    attributes = {"user": users, "team": [f"t{n}" for n in teams], "shift": users % 2 + 7}
    data = equirec.load(pl.DataFrame(table), pl.DataFrame(attributes), scale=(-9, 15))
    team = data.user_attributes["team"].str.slice(1).cast(int).to_numpy()[data.ratings.users]

    def of_teams(*sizes):
        return random.choice(sizes) * random.random(len(SIZES[seed % len(SIZES)]))[team]

    noise, removable, blur = random.normal(size=(3, len(team)))
    spread = 0.5 + of_teams(0, 0.15, 1.5) + 2 * (seed % 12 == 2) * (team == 2)
    removable *= spread * random.choice([0, 0.3, 1]) + of_teams(0, 0, 0.5)
    base = data.ratings.values + removable + noise * spread
    base += of_teams(0, 0, 0, 0.8)
    held = random.random(len(team)) < random.choice([0.1, 0.5])
    samples = tuple(
        Sample(
            data.ratings.take(rows),
            Predictions(base[rows], (base + blur / 2)[rows], {"bayes": -removable[rows]}),
        )
        for rows in (~held, held)
    )
    settings = [{}, {}, {"max_harm": 5}, {"tolerance": "10%"}, {"objective": "accuracy"}]
    group = ["team", "shift"] if seed % 7 == 0 else "team"
    options = RunOptions(group=group, **settings[seed % len(settings)])
    groupings = repairable_groupings(data, data.ratings, options)
    method = Calibrated(samples[0], groupings, data.scale, options)
    command = "adjust" if seed % 2 else "run"
    return Report(
        run_document(command, data, groupings, options, method, samples, samples[0].ratings)
    )


def found(block):
    return bool(block["gap"] and (block["gap"]["interval"] or [0])[0] > 0)


def check(report):
    """Checks each claim that the opening makes, and returns those that it made."""
    page, parts = report.page(), by_grouping(report.document)
    done = next(section.parts[0] for section in page.sections if section.title == "Method")
    text, made = " ".join([page.verdict, *page.summary, done]), set()
    assert not re.search(r"None|nan|n/a|  |\.\.", text)

    def says(pattern):
        matches = list(re.finditer(pattern, text))
        made.update([pattern] if matches else [])
        return matches

    def close(shown, value, places=1):
        return abs(float(shown.replace(",", "")) - value) <= 0.5001 * 10**-places

    blocks = [part["held_out"] for part in parts.values()]
    worst = {b[v]["gap"]["worst"] for b in blocks for v in ("base", "fair") if found(b[v])}
    assert {match[1] for match in says(r'"(\w+)" is served worst')} == worst
    for block in (b[v] for b in blocks for v in ("base", "fair")):
        if found(block) and block["gap"]["small"]:
            assert "further from the others than chance explains" in page.verdict
    biased = [b for b in blocks if b["fair"]["bias"]["verdict"] == "gap"]
    assert len(says("bias(?: remains)?: by")) == len(biased)
    for block in biased:
        assert percent(block["fair"]["bias"]["gap"]["percent"]) in page.verdict
    if biased or "worse than before" in page.verdict:
        assert page.tone == "warning"
    assert len(says("Why a gap remains")) == sum(found(b["fair"]) for b in blocks)
    effects = [effect for part in parts.values() for effect in part["effects"].values()]
    assert bool(says("No group's error rose")) == all(
        (effect["against_base"] or 0) < 0.05 for effect in effects
    )
    assert ("worse than before" in page.verdict) == bool(says("The error rose for"))
    for part in parts.values():  # The gate judges this figure, so the opening must give it.
        if part["verdict"] != "too_little_data":
            assert percent(part["held_out"]["fair"]["gap"]["percent"]) in text
    base, fair, best = (blocks[0][variant] for variant in ("base", "fair", "best"))
    price = 100 * (fair["rmse"] / best["rmse"] - 1)
    assert [close(m[1], price) for m in says(r"price of equality is ([\d.]+)%")] == (
        [True] if price >= 0.05 else []
    )
    for match in says(r"\(RMSE\) (fell|rose)"):
        assert (match[1] == "fell") == (fair["rmse"] < base["rmse"])
    if len(parts) > 1:
        made.add("several")
        return made

    verdict, steps = report.verdict, report["method"]["steps"]
    is_found, is_idle = found(base), not any(steps.values())
    assert (verdict in ("reduced", "not_reduced")) == (is_found or found(fair))
    assert bool(says("where none was detected before")) == (found(fair) and not is_found)
    assert bool(says("There is too little data")) == (verdict == "too_little_data")
    assert bool(says("No gap .* was detected")) == (verdict == "no_detectable_gap")
    assert bool(says("was reduced|Nearly all of the gap remains")) == (verdict == "reduced")
    assert bool(says("What was done: nothing")) == is_idle
    assert bool(says("nobody is treated by group")) == (not report["method"]["by_group"])
    assert bool(says("do not confirm it")) == (
        report["method"]["by_group"] and not (is_found or is_idle or base["gap"] is None)
    )
    if says("do not confirm it"):
        row = next(s for s in page.sections if "in-sample" in s.title).parts[0].rows[0]
        assert row[-1].endswith("%")  # In-sample, there was a gap to narrow.
    assert bool(says("made less personal")) == (min(steps.values()) < 0)
    assert bool(says("measures wider")) == (
        is_found and fair["gap"]["percent"] > 1.05 * base["gap"]["percent"] and not is_idle
    )
    for match in says(r"fewer ratings \(([\d.]+) a user, against ([\d.]+)"):
        assert float(match[2]) > 1.05 * float(match[1])
    if says("Nothing was changed, and the gap remains"):
        assert fair["rmse"] == pytest.approx(base["rmse"])
    assert says("Nothing was changed") or not (is_idle and is_found)
    for match in says(r'(-?\d+)% for ("\w+"(?:(?:, | and )"\w+")*)'):
        for name in re.findall(r"\w+", match[2].replace(" and ", " ")):
            assert close(match[1], 100 * steps[name], 0)
    for match in says(r"So (\d+)% of the gap remains"):
        assert close(match[1], 100 * fair["gap"]["percent"] / base["gap"]["percent"], 0)
    if verdict == "reduced" and found(fair):
        is_slight = fair["gap"]["percent"] >= 0.8 * base["gap"]["percent"]
        assert bool(says("Nearly all")) == is_slight
    for match in says(r'"(\w+)"(?: pays it)?: its error is ([\d.]+)% larger'):
        denied = report["effects"][match[1]]["against_best"]
        assert denied == max(effect["against_best"] or 0 for effect in effects)
        assert close(match[2], denied)
    for match in says(r"prediction found has a gap of ([\d.,]+)%"):
        assert close(match[1], best["gap"]["percent"])
    for match in says(r"A harm budget of (\d+)% would bring it to ([\d.]+)%"):
        budget = report["remainder"]["budget"]
        assert (budget["closes"], budget["percent"]) == (True, int(match[1]))
        assert close(match[2], budget["gap"])
    if says("No harm budget up to"):
        assert not report["remainder"]["budget"]["closes"]
    if not (is_found or found(fair)):
        assert "%" not in page.headlines[0].value
    return made | {verdict}


def test_no_sentence_contradicts_the_figures_of_generated_runs():
    made = Counter(claim for seed in range(60) for claim in check(generated(seed)))
    wanted = {"reduced", "not_reduced", "no_detectable_gap", "too_little_data", "several"}
    wanted |= {"made less personal", "do not confirm it", "bias(?: remains)?: by"}
    assert wanted <= made.keys()


@pytest.mark.parametrize(
    "options", [{"group": "team", "max_harm": 5}, {"group": ["team", "50-50"]}]
)
def test_nor_those_of_real_runs(options):
    assert check(equirec.FairRecommender(folds=2, **options).fit(dataset()).report)


def test_a_model_with_nothing_to_gain_is_not_called_repaired():
    report = generated(0)
    document = by_grouping(report.to_dict())["team"] | {
        key: report[key] for key in report.document if key not in ("groupings", "verdict")
    }
    document["options"] = report["options"] | {"group": "team"}
    document["method"] = {"steps": {"t0": 0.0, "t1": 0.0}, "by_group": True}
    document["held_out"]["fair"] = document["held_out"]["base"]
    page = Report(document | {"verdict": "not_reduced", "remainder": None}).page()
    assert page.verdict.startswith("Nothing was changed, and the gap remains")
    assert [tile.detail for tile in page.headlines[:2]] == ["unchanged", "unchanged"]


def test_a_slight_narrowing_is_not_presented_as_a_repair():
    random, users = np.random.default_rng(0), np.arange(400).repeat(30)
    ratings = random.normal(0, 3, len(users))
    errors = random.normal(size=len(users)) * (1 + users % 2) + 0.5 * random.normal(size=400)[users]
    table = {"user": users, "item": np.tile(np.arange(30), 400), "rating": ratings}
    table["prediction"] = ratings + errors * (0.2 + 0.2 * (users % 2))
    report = equirec.adjust(pl.DataFrame(table), group="50-50", scale=(-20, 20)).report
    assert {"reduced", "Nearly all", "No harm budget up to"} <= check(report)
    assert "training ratings were not given" in " ".join(report.page().summary)
    assert report.page().tone == "warning"


@pytest.mark.parametrize(
    ("options", "lean", "claim"),
    [
        ({"objective": "accuracy"}, (0.8, 0), "measures wider"),
        ({"max_harm": 20}, (0, 0), "The error rose for"),
    ],
)
def test_the_verdict_says_what_got_worse(options, lean, claim):
    random, users = np.random.default_rng(0), np.arange(200).repeat(30)
    ratings = random.normal(0, 3, len(users))
    # A user's lean can be removed. Of the two halves, the second is served worse.
    leans = random.normal(size=200)[users] * np.array(lean)[users % 2]
    errors = random.normal(size=len(users)) * (1 + users % 2) + leans
    table = {"user": users, "item": np.tile(np.arange(30), 200), "rating": ratings}
    table["prediction"] = ratings + errors
    repair = equirec.adjust(pl.DataFrame(table), group="50-50", scale=(-20, 20), **options)
    assert claim in check(repair.report)


def test_a_bias_that_the_adjustment_makes_is_in_the_verdict():
    """The model runs low for everyone, and only the worse-served half is rid of that."""
    random, users = np.random.default_rng(0), np.arange(400).repeat(30)
    ratings = random.normal(0, 3, len(users))
    table = {"user": users, "item": np.tile(np.arange(30), 400), "rating": ratings}
    table["prediction"] = ratings - 0.3 + random.normal(size=len(users)) * (0.5 + users % 2 / 4)
    report = equirec.adjust(pl.DataFrame(table), group="50-50", scale=(-20, 20)).report
    before, after = (
        percent(report["held_out"][variant]["bias"]["gap"]["percent"])
        for variant in ("base", "fair")
    )
    assert check(report)
    assert "The adjustment creates a bias: by 50-50" in report.page().verdict
    assert f"{after} of the typical error, where it was {before}" in report.page().verdict


def test_a_gap_of_the_base_alone_is_levelled_when_groups_are_held_back():
    """The night shift's lean can be removed, but stays with whoever keeps the base prediction."""
    random, ids = np.random.default_rng(0), np.arange(800)
    users, is_night = ids.repeat(40), ids // 2 % 2
    ratings = random.normal(0, 3, len(users))
    errors = random.normal(size=len(users)) * (0.5 + users % 2 / 4) + 0.6 * is_night[users]
    table = {"user": users, "item": np.tile(np.arange(40), 800), "rating": ratings}
    report = equirec.adjust(
        pl.DataFrame(table | {"prediction": ratings + errors}),
        users=pl.DataFrame({"user": ids, "shift": np.array(["day", "night"])[is_night]}),
        group=["50-50", "shift"],
        scale=(-20, 20),
    ).report
    shift = report["groupings"]["shift"]
    base, fair, best = (block["gap"]["percent"] for block in shift["held_out"].values())
    assert check(report)
    assert (shift["verdict"], shift["method"]["by_group"]) == ("reduced", True)
    assert best < 5
    assert fair < 0.6 * base
    assert "held back, to level another grouping" in " ".join(report.page().summary)


def test_the_summary_says_when_the_most_rated_items_make_a_better_list():
    random, users = np.random.default_rng(0), np.arange(3000).repeat(3)
    chances = 1 / np.arange(5, 305)
    items = random.choice(300, len(users), p=chances / chances.sum())
    table = {"user": users, "item": items, "rating": random.integers(1, 6, len(users))}
    report = equirec.FairRecommender(equirec.Baseline(), group="50-50", folds=2).fit(table).report
    lists, said = report["lists"]["all"], "than a list of the most rated items"
    assert lists["fair"]["ndcg"] < lists["popular"]["ndcg"]
    assert said in " ".join(report.page().summary)
    lists["fair"] = lists["popular"]
    assert said not in " ".join(report.page().summary)


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_a_stored_report_keeps_its_verdict(file):
    with file.open("rb") as opened:
        report = Report(json.loads(unpack(opened, file.name)["report"]))
    opening = {
        "reduced": "reduced|Nearly all|Inequality over all groups fell",
        "not_reduced": "not demonstrably reduced|measures wider|Nothing was changed",
        "no_detectable_gap": "No gap .* was detected|too little data",
    }
    assert re.search(opening[report.verdict], report.page().verdict)
    assert "None" not in str(report) + " ".join(report.page().summary)
    assert report.to_html()


def test_the_gate_tells_a_gap_from_chance_in_a_report_of_the_first_release():
    report = next(
        each for seed in range(1, 7) if found((each := generated(seed))["held_out"]["fair"])
    )
    del report["held_out"]["fair"]["verdict"]
    assert report.failures(above=0)[0].endswith("is served worst")


def test_erasing_a_user_removes_groups_that_could_be_theirs():
    reports = [generated(seed) for seed in range(2, 28, len(SIZES))]
    for report in reports:
        erased = report.without_users(["0"])
        assert '"t2"' in report.to_json()
        assert '"t2"' not in erased.to_json() + str(erased)
        assert "groups of under 5 users were removed" in " ".join(erased.page().summary)
        assert erased.without_users(["1"]) == erased
    assert any("Run again" in report.without_users(["0"]).page().verdict for report in reports)
