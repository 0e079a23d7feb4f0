import pytest

from bench.process import BenchError
from bench.protocol import OURS, PEER, Figures, Totals, figures, medians, report

LOAD = {"requests_per_second": 5000, "p50_us": 150, "p99_us": 400}


def test_a_run_counts_only_its_own_requests():
    row = figures(LOAD, Totals(10, 9000, 800, 100), Totals(110, 29000, 5800, 1100))
    assert row == Figures(5000, 150, 400, cpu_us=200, model_us=10, scheduling_us=40)
    assert row.overhead_us == 190
    with pytest.raises(BenchError, match="no request"):
        figures(LOAD, Totals(10, 0, 0, 0), Totals(10, 5, 0, 0))


def test_each_figure_has_its_own_median():
    runs = [Figures(1, 9, 5, 1, 1, 1), Figures(2, 1, 6, 1, 1, 1), Figures(9, 2, 4, 1, 1, 1)]
    assert medians(runs) == Figures(2, 2, 5, 1, 1, 1)


@pytest.mark.parametrize(("cpu_us", "verdict"), [(120, "| 1.00 | met |"), (121, "| NOT met |")])
def test_the_target_is_the_overhead_without_the_model(cpu_us, verdict):
    both = {OURS: Figures(1, 1, 1, cpu_us, 30, 1), PEER: Figures(1, 1, 1, 100, 10, 1)}
    assert report({"latency": both}).to_markdown().endswith(verdict)
