"""A model without some of its records is the model that `without_users` gives."""

import gc
import inspect
import io
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from equirec import InputError
from equirec.api.saving import Saveable, put_together, take_apart
from equirec.storage.archive import unpack
from tests.model.rerank_cases import stepped
from tests.storage.support import assert_same


def can_erase(file):
    with file.open("rb") as opened:
        state = unpack(opened, "")
    is_own = ":" in (state.get("options", {}).get("recommender") or "")
    return state["kind"] in ("FairRecommender", "Reranker") and not is_own


FILES = list(filter(can_erase, sorted((Path(__file__).parents[1] / "model").rglob("*.zip"))))


@pytest.mark.parametrize(
    "file", [*FILES, None], ids=lambda file: file and "/".join(file.parts[-2:])
)
def test_dropping_records_is_erasing_users(file):
    model = Saveable.load(file) if file else Saveable.from_bytes(stepped("run").to_bytes())
    shared, records = take_apart(model)
    assert_same(put_together(shared, records, model.report), model)

    ids, codes = model.trained.catalogue.user_ids, model.groupings.codes
    for gone in (np.arange(len(ids)) % 3 == 0, codes == codes[0], codes == codes):
        expected = model.without_users(ids.filter(gone))
        kept = [record for record, is_gone in zip(records, gone, strict=True) if not is_gone]
        assert_same(put_together(shared, kept, expected.report).without_users([]), expected)


def test_a_record_that_is_cut_short_is_refused():
    model = Saveable.load(FILES[0])
    shared, records = take_apart(model)
    for length in (3, len(records[0]) - 1):
        with pytest.raises(InputError, match="cut short"):
            put_together(shared, [records[0][:length], *records[1:]], model.report)


def test_threads_can_open_models_together():
    """A collection inside one thread's parser lets another in, which broke Python 3.11's."""
    data, threshold = (
        next(f for f in FILES if f.name == "shop.zip").read_bytes(),
        gc.get_threshold(),
    )

    def opened(depth):
        return opened(depth - 1) if depth else unpack(io.BytesIO(data), "")["kind"]

    def pause(*_):
        caller = inspect.currentframe().f_back
        if caller and caller.f_code.co_name == "parse":
            time.sleep(1e-3)

    expected = opened(0)
    gc.callbacks.append(pause)
    gc.set_threshold(1)
    try:
        with ThreadPoolExecutor(3) as pool:
            kinds = set(pool.map(opened, [0, 5, 9]))
    finally:
        gc.callbacks.remove(pause)
        gc.set_threshold(*threshold)
    assert kinds == {expected}
