import threading

import pytest

from wych.core.threads import SharedTask, finish


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_each_offer_runs_once_and_outcomes_keep_their_order(threads):
    ran = []
    tasks = [SharedTask(threads, lambda n: ran.append(n) or n * n, n) for n in range(50)]
    assert finish(tasks) == [n * n for n in range(50)]
    assert sorted(ran) == list(range(50))


def test_the_caller_takes_back_what_a_busy_thread_has_not_begun():
    free, ran = threading.Event(), []
    blocking = SharedTask(2, free.wait, 30)
    assert SharedTask(2, threading.get_ident).outcome() == threading.get_ident()
    SharedTask(2, ran.append, "unwanted").withdraw()
    free.set()
    assert blocking.outcome()
    assert not ran
