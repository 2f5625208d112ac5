import threading
import time

import pytest

from wych.core.threads import Offer, Trail, finish


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_each_offer_runs_once_and_outcomes_keep_their_order(threads):
    ran = []
    offers = [Offer(threads, lambda n: ran.append(n) or n * n, n) for n in range(50)]
    assert finish(offers) == [n * n for n in range(50)]
    assert sorted(ran) == list(range(50))


def test_the_caller_takes_back_what_a_busy_thread_has_not_begun():
    free, ran = threading.Event(), []
    blocking = Offer(2, free.wait, 30)
    assert Offer(2, threading.get_ident).outcome() == threading.get_ident()
    Offer(2, ran.append, "unwanted").withdraw()
    free.set()
    assert blocking.outcome()
    assert not ran


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_trail_keeps_its_order(threads):
    trail, ran = Trail(threads), []
    for n in range(20):
        trail.add(lambda n: time.sleep(0.001 * (n % 3)) or ran.append(n), n)
    trail.wait()
    assert (ran, len(trail)) == (list(range(20)), 0)


def test_an_error_on_a_trail_reaches_the_caller_and_stops_what_follows():
    trail, ran = Trail(2), []
    trail.add(divmod, 1, 0)
    trail.add(ran.append, "later")
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            trail.wait()
    assert not ran
