"""No import cycle in the core is long. `lint-imports` keeps each within one package."""

import pytest

grimp = pytest.importorskip("grimp", reason="it comes with the lint extra")

MOST_FILES = 8


def test_no_cycle_of_the_core_has_more_than_eight_files():
    graph = grimp.build_graph("broker", cache_dir=None)
    reached = {module: graph.find_upstream_modules(module) for module in graph.modules}

    cycles = {
        frozenset({module, *(other for other in others if module in reached[other])})
        for module, others in reached.items()
    }

    assert any("broker.delivery.cursor" in cycle and len(cycle) > 1 for cycle in cycles)
    assert [sorted(cycle) for cycle in cycles if len(cycle) > MOST_FILES] == []
