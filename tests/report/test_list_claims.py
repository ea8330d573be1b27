"""Whatever the lists, each sentence of their audit's summary follows from its figures."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

import equirec
from tests.model.list_cases import case, planted

NUMBER = r"([0-9][0-9,]*\.?[0-9]*)"


@st.composite
def audits(draw):
    seed, size = draw(st.integers(0, 99)), draw(st.sampled_from([6, 30, 300]))
    if draw(st.booleans()):
        tables = case(seed, size, draw(st.sampled_from([2, 3]))) | {"providers": "seller"}
    else:
        activity = draw(st.sampled_from([(6, 6), (2, 14)]))
        chances = draw(st.sampled_from([(0.3, 0.3), (0.1, 0.4), (0, 0.3), (0, 0)]))
        tables = planted(size, activity, chances, seed)
    if draw(st.booleans()):
        tables["baseline"] = tables["lists"].filter(tables["lists"]["rank"] <= 2)
    clicks = tables["feedback"].join(tables["lists"], ["user", "item"], "semi")
    tables["feedback"] = draw(st.sampled_from([tables["feedback"]] * 3 + [None, clicks]))
    if tables["feedback"] is not None and tables["feedback"].is_empty():
        tables["feedback"] = None
    group = draw(st.sampled_from([[], ["team"], ["team"], ["team", "80-20"]]))
    return equirec.audit_lists(
        **tables, group=group, n=draw(st.sampled_from([3, 10])), resamples=100
    )


def says(text, pattern, *values):
    """Whether `text` has the pattern, with each # a rounding of the next of `values`."""
    for found in re.finditer(re.escape(pattern).replace(r"\#", NUMBER), text):
        shown = [each.replace(",", "").rstrip(".") for each in found.groups()]
        steps = (10.0 ** -len(each.partition(".")[2]) for each in shown)
        if all(abs(float(s) - v) <= 0.51 * d for s, v, d in zip(shown, values, steps, strict=True)):
            return True
    return False


@settings(max_examples=40)
@given(audits())
def test_the_summary_follows_from_the_figures(report):
    page, overall, groupings = report.page(), report["all"], report["groupings"]
    text, measure = " ".join((page.verdict, *page.summary)), report["measure"]
    assert not re.search(r"\b(nan|None|inf|n/a)\b", text)
    assert not re.search(r"\b(nan|inf)\b", str(report))
    assert "<svg" in report.to_html() or report["providers"]["count"] < 3

    verdicts = [part["verdict"] for part in groupings.values()]
    assert ("unequally" in page.verdict) == ("gap" in verdicts)
    alarms = ("unequally", "got worse", "rose from")
    assert (page.tone == "warning") == any(alarm in page.verdict for alarm in alarms)
    assert len(re.findall('By [^,]+, "[^"]+" is served worst', text)) == verdicts.count("gap")
    assert text.count("No gap in") == verdicts.count("no_detectable_gap")
    for spec, part in groupings.items():
        if part["verdict"] != "gap":
            continue
        gap, groups = part["gap"], part["groups"]
        assert f'By {spec}, "{gap["worst"]}" is served worst' in text
        worst, best = (groups[gap[end]]["like_for_like"] for end in ("worst", "best"))
        assert worst < best
        assert gap["interval"][0] > 0
        if gap["percent"] is not None and groups[gap["worst"]][measure]:
            assert says(text, "is #% (95% interval", 100 * (best / worst - 1))
    pairs = [(p["raw"]["verdict"], p["verdict"]) for p in groupings.values() if p["controlled_for"]]
    assert text.count("a gap remains") == pairs.count(("gap", "gap"))
    assert text.count("none is detected at") == pairs.count(("gap", "no_detectable_gap"))

    assert ("There is no feedback" in text) == (measure not in overall)
    assert ("clicks on the lists themselves" in text) == report["click_rate"]
    assert ("feedback and no list" in text) == bool(overall.get("without_list"))
    assert ("chose an item of their list" in text) == (overall.get(measure) == 0)
    if value := overall.get(measure):
        assert says(text, "is #, and #% chose", value, 100 * overall["hit_rate"])
        if "popular" in overall:
            assert says(text, "popular items scores #", overall["popular"])
            assert "which is more" not in text or overall["popular"] > value
    if "baseline" in overall:
        assert says(text, "went from # to #", overall["baseline"]["groups"]["all"]["before"], value)

    providers = report["providers"]
    assert says(text, "#% of all exposure", 100 * providers["shortfall"])
    never = f"{providers['never_shown']:,} of {providers['count']:,}"
    assert (never in text) == (providers["never_shown"] > 0)
    assert f'target is "{report.by_provider()["provider"][0]}"' in text
    for way, sign in (("more", 1), ("less", -1)):
        if f"{way} popular than" in text:
            assert all(sign * end > 0 for end in overall["popularity_lift_interval"])


def test_a_loss_that_every_group_shares_leads_the_page():
    tables = planted(1000)
    cut = tables["lists"].filter(tables["lists"]["rank"] <= 2)
    both = tables | {"lists": cut, "baseline": tables["lists"]}
    report = equirec.audit_lists(**both, group="team", measure="recall")
    page, change = report.page(), report["all"]["baseline"]["groups"]["all"]["change"]
    assert (report.verdict, page.tone) == ("no_detectable_gap", "warning")
    assert page.verdict.startswith(f"The lists got worse for users as a whole ({change:.1f}%)")
    assert page.headlines[0].value == f"{change:.1f}%"
    assert change < -70
