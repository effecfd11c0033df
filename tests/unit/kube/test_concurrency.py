import threading

import pytest

from gpulab.kube.concurrency import IN_FLIGHT, concurrently

PATIENCE = 60


def test_requests_overlap_and_results_keep_their_order():
    together = threading.Barrier(IN_FLIGHT, timeout=PATIENCE)

    def request(number):
        together.wait()
        return -number

    assert concurrently(request, range(3 * IN_FLIGHT)) == [-n for n in range(3 * IN_FLIGHT)]


def test_an_error_waits_for_what_is_in_flight_and_the_first_items_is_raised():
    together, second_failed = threading.Barrier(2, timeout=PATIENCE), threading.Event()

    def request(number):
        together.wait()
        if number == 0:
            assert second_failed.wait(PATIENCE)
        second_failed.set()
        raise ValueError(f"item {number}")

    with pytest.raises(ValueError, match="item 0"):
        concurrently(request, range(2))


def test_no_request_starts_after_an_error():
    started = []

    def request(number):
        started.append(number)
        raise ValueError

    with pytest.raises(ValueError):
        concurrently(request, range(1000))
    assert len(started) <= IN_FLIGHT
