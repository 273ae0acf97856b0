import operator
import threading

import pytest

from anyloss.rows.threads import folded


@pytest.mark.parametrize("threads", [2, 5])
def test_results_are_combined_in_order_though_the_first_ends_last(threads):
    others_done = threading.Event()

    def task(index):
        if index == 0:
            assert others_done.wait(60)
        if index == 19:
            others_done.set()
        return [index]

    assert folded(operator.add, task, 20, threads) == list(range(20))


def test_of_several_errors_the_earliest_tasks_is_raised():
    later_failed = threading.Event()

    def task(index):
        if index == 3:
            assert later_failed.wait(60)
        elif index == 4:
            later_failed.set()
        else:
            return index
        raise ValueError(f"task {index}")

    with pytest.raises(ValueError, match="task 3"):
        folded(operator.add, task, 1000, 2)
