import numpy as np

from equirec.evaluation.experiment import effect
from equirec.report.lists.experiment_page import experiment_page, summary


def test_a_group_that_clicks_only_in_the_arm_is_decided_and_not_called_unknown():
    clicking, silent = np.arange(200) % 2 / 10, np.zeros(200)
    groups = {"new": effect(silent, clicking), "rare": effect(silent[:9], silent[:9])}
    effects = effect(clicking, clicking) | {"groups": {"plan": groups}, "gaps": {"plan": None}}
    arm = {"run": "1", "variant": "fair", "share": 50, "users": 200, "lists": 200}
    figures = {
        "arms": dict.fromkeys("AB", arm | {"click_rate": 0.05, "providers": None}),
        "effects": {"B": effects},
        "verdict": "undecided",
        "lopsided": False,
        "users_needed": None,
    }
    page = experiment_page(figures | {"summary": summary(figures)})
    assert page.summary[0] == (
        'Groups: By plan, "B" is better for "new" (the control has no clicks). '
        'There are too few clicks to judge "rare".'
    )
    assert page.sections[1].parts[1].rows[1:] == [
        ["new (plan)", "better", "the control has no clicks"],
        ["rare (plan)", "undecided", "too little data"],
    ]
