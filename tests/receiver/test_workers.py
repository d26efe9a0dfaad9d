import itertools
import threading

import pytest

from gnsswatch.receiver.workers import map_aside


def test_results_come_in_order_from_one_other_thread_that_is_never_far_behind():
    taken, threads = [], set()

    def items():
        for item in range(50):
            taken.append(item)
            yield item

    def double(item):
        threads.add(threading.get_ident())
        return 2 * item

    for number, result in enumerate(map_aside(double, items(), 3)):
        assert result == 2 * number
        assert len(taken) <= number + 4
    assert number == 49
    assert len(threads - {threading.get_ident()}) == len(threads) == 1


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_what_was_read_before_a_failure_still_comes(failure):
    def items():
        yield from range(7)
        raise failure

    results = map_aside(abs, items(), 5)
    assert list(itertools.islice(results, 7)) == list(range(7))
    with pytest.raises(failure):
        next(results)


def test_a_failure_of_the_function_comes_in_its_turn():
    results = map_aside(lambda item: 1 / item, iter([2, 1, 0, 4]), 5)
    assert [next(results), next(results)] == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)
