import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from equirec import InputError
from equirec.compute.parallel import map_rows, map_threads, serial_blas, thread_count


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 50), st.integers(0, 5))
def test_blocks_cover_every_row_once(counts, size, row_cost):
    blocks = map_rows(range, np.cumsum([0, *counts]), size, row_cost)
    assert [row for block in blocks for row in block] == list(range(len(counts)))


def test_any_thread_can_hold_blas_to_one_thread_and_the_setting_comes_back():
    before, seen = blas_threads(), []

    def hold():
        with serial_blas():
            seen.append(min(blas_threads(), default=1))

    hold()
    other = threading.Thread(target=hold)
    other.start()
    other.join()
    assert (seen, blas_threads()) == ([1, 1], before)


def test_the_first_task_that_fails_gives_the_error(monkeypatch):
    monkeypatch.setenv("EQUIREC_THREADS", "3")

    def work(number):
        if number >= 40:
            raise IndexError(number)

    with pytest.raises(IndexError, match=r"^40$"):
        map_threads(work, range(100))


def test_a_caller_does_not_wait_for_the_tasks_of_another(monkeypatch):
    monkeypatch.setenv("EQUIREC_THREADS", "2")
    both_busy, release = threading.Barrier(3), threading.Event()

    def hold(_):
        both_busy.wait(30)
        release.wait(30)

    other = threading.Thread(target=map_threads, args=(hold, range(2)))
    other.start()
    both_busy.wait(30)
    assert (map_threads(abs, [-1, -2]), other.is_alive()) == ([1, 2], True)
    release.set()
    other.join()


def test_a_bad_thread_count_is_refused(monkeypatch):
    monkeypatch.setenv("EQUIREC_THREADS", "many")
    with pytest.raises(InputError, match="EQUIREC_THREADS"):
        thread_count()
