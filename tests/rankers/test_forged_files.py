"""No change to a ranker's model file may crash what reads it."""

import pytest

import equirec
from equirec import InputError
from equirec.models.ranking.recommenders import RANKERS
from tests.rankers.support import click_table, item_table, random_history
from tests.storage.test_schema import mutants

CLICKS = click_table(random_history(n_users=40, n_items=30, events=8))
MUTANTS = 100


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "repeats"), [("blend", True), ("item-knn", False)])
def test_a_forged_file_is_refused_or_answers(name, repeats, tmp_path):
    kind, file, answered = RANKERS[name], tmp_path / f"{name}.zip", 0
    model = kind(repeats=repeats).fit(equirec.load(CLICKS, items=item_table(30)))
    file.write_bytes(model.to_bytes())
    for change, content in mutants(file, MUTANTS):
        try:
            opened = kind.from_bytes(content)
            for each in (opened, opened.without_users("u001")):
                each.recommend(tag="calm")
                each.recommend(candidates=[("u002", "i003"), ("new", "i004")])
                each.for_user("u039", interactions=["i001", "i029"]).recommend()
            answered += 1
        except InputError:
            pass
        except Exception as error:
            error.add_note(f"Changed: {change}")
            raise
    assert 0 < answered < MUTANTS / 2
