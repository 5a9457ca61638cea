"""The order in which a ComputationGraph lays out its parameters."""

from collections import deque
from collections.abc import Mapping, Sequence


def parameter_order(
    inputs: Sequence[str], sources: Mapping[str, Sequence[str]], stored: Sequence[str] | None
) -> list[str]:
    """Return the vertices, each after its `sources`, in the `stored` order if there is one."""
    computed = _sort_as_dl4j_does(inputs, sources)
    if stored is None:
        return computed
    position = {name: index for index, name in enumerate(stored)}
    if sorted(stored) != sorted([*inputs, *sources]) or any(
        position[source] > position[name] for name in sources for source in sources[name]
    ):
        raise ValueError("The stored order of the vertices contradicts their connections.")
    return [name for name in stored if name in sources]


def _sort_as_dl4j_does(inputs: Sequence[str], sources: Mapping[str, Sequence[str]]) -> list[str]:
    """Kahn's algorithm, visiting successors in the order of a Java `HashSet<Integer>`."""
    number = {name: index for index, name in enumerate([*inputs, *sources])}
    successors: dict[str, list[str]] = {name: [] for name in number}
    waiting = {name: set(names) for name, names in sources.items()}
    for name, names in waiting.items():
        for source in names:
            if source not in number:
                raise ValueError(f"Vertex {name!r} reads {source!r}, which does not exist.")
            successors[source].append(name)

    order = []
    ready = deque(inputs)
    while ready:
        source = ready.popleft()
        buckets = 16
        while len(successors[source]) > 0.75 * buckets:
            buckets *= 2
        for name in sorted(successors[source], key=lambda name: number[name] % buckets):
            waiting[name].remove(source)
            if not waiting[name]:
                ready.append(name)
                order.append(name)
    if stuck := [name for name in sources if waiting[name]]:
        raise ValueError(f"The graph has a cycle, in or before {stuck[:10]}.")
    return order
