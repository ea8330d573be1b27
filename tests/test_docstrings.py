"""Every public name says what it takes, with an example that runs."""

import doctest
import inspect
import re
from dataclasses import MISSING, fields

import pytest

import equirec
from equirec.fairness.lists.options import RerankOptions
from equirec.options import RunOptions

# These are made by the library, so their constructors are not for users.
RESULTS = {"Adjuster", "Assignment", "Dataset", "ListView", "Report", "UserView"}


def members(name):
    """An export, and then its public methods and properties."""
    export = getattr(equirec, name)
    yield name, export
    if inspect.isclass(export):
        for member_name, member in inspect.getmembers(export):
            function = getattr(member, "fget", member)
            ours = str(getattr(function, "__module__", "")).startswith("equirec.") and callable(
                function
            )
            if ours and not member_name.startswith("_"):
                yield f"{name}.{member_name}", function


@pytest.mark.parametrize("name", equirec.__all__)
def test_docstrings_name_every_argument(name):
    assert ">>>" in getattr(equirec, name).__doc__
    for label, member in members(name):
        assert inspect.getdoc(member), label
        if label in RESULTS or (inspect.isclass(member) and issubclass(member, Exception)):
            continue
        for argument in inspect.signature(member).parameters.values():
            assert argument.kind is not argument.VAR_KEYWORD, label
            if argument.name != "self":
                assert re.search(rf"\b{argument.name}\b", inspect.getdoc(member)), (label, argument)


def test_examples_run(tmp_path, monkeypatch):
    """A method's example may use the names of its class's. Shared methods are run once."""
    monkeypatch.chdir(tmp_path)
    runner, seen, output = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), set(), []
    for name in sorted(equirec.__all__, key=lambda name: name != "FairRecommender"):
        names = {}
        for label, member in members(name):
            if (text := member.__doc__ or "") not in seen:
                seen.add(text)
                test = doctest.DocTestParser().get_doctest(text, names, label, None, 0)
                runner.run(test, out=output.append, clear_globs=False)
                names = names or test.globs
    assert not runner.failures, "".join(output)
    assert runner.tries > 2 * len(equirec.__all__)


def test_the_keywords_are_the_options_of_a_run():
    keywords = inspect.signature(equirec.FairRecommender).parameters.values()
    defaults = {
        each.name: MISSING if each.default is each.empty else each.default for each in keywords
    }
    assert defaults.pop("title") is None
    assert (defaults.pop("recommender"), defaults.pop("group")) == (None, None)
    options = (*fields(RerankOptions), *fields(RunOptions))
    expected = {f.name: f.default for f in options} | {"floors": None, "split": None}
    assert defaults == {
        name: expected[name] for name in expected.keys() - {"recommender", "group", "keep_order"}
    }
