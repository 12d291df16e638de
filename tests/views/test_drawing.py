from collections import defaultdict
from itertools import combinations, pairwise

import pytest

from benchmarks.debates import debate
from credax.claims import Candidate, build_graph
from credax.views.graph.drawing import draw


@pytest.fixture(params=[(1, 1, 2, 0), (3, 1, 3, 1), (6, 1, 4, 2), (3, 3, 5, 3), (9, 2, 6, 4)])
def graph(request):
    agents, rounds, steps, seed = request.param
    question = debate(agents, rounds, steps, seed=seed)
    return build_graph(question["question"], None, [Candidate(**c) for c in question["candidates"]])


def meets(box, start, end, margin=0):
    (left, right), (top, bottom) = map(sorted, zip(start, end, strict=True))
    across = left < box.x + box.width + margin and box.x - margin < right
    return across and top < box.y + box.height + margin and box.y - margin < bottom


def test_every_edge_runs_between_its_own_boxes_and_through_none(graph):
    drawing = draw(graph, max_claims=1000)
    boxes = {node.number: node.box for node in drawing.nodes}
    assert len(boxes) == len(graph.claims) + len(graph.answers)
    assert set(graph.edges) <= {arrow.join[:3] for arrow in drawing.arrows}
    for one, (x, y, width, height) in combinations(boxes.values(), 2):
        assert not meets(one, (x, y), (x + width, y + height))
    for join, points in drawing.arrows:
        assert meets(boxes[join.source], points[0], points[0], margin=0.01)
        assert meets(boxes[join.target], points[-1], points[-1], margin=0.01)
        assert all(0 <= x <= drawing.width and 0 <= y <= drawing.height for x, y in points)
        for start, end in pairwise(points):
            assert start[0] == end[0] or start[1] == end[1]
            assert not any(meets(box, start, end) for box in boxes.values())


def test_level_lines_overlap_only_if_they_share_a_source_or_a_target(graph):
    stretches = defaultdict(list)
    for join, points in draw(graph, max_claims=1000).arrows:
        for (x, y), (to_x, to_y) in pairwise(points):
            if y == to_y:
                stretches[y].append((min(x, to_x), max(x, to_x), join))
    for level in stretches.values():
        for (left, right, one), (start, end, other) in combinations(level, 2):
            if left < end and start < right:
                assert one.source == other.source or one.target == other.target


def test_a_cut_graph_keeps_the_claim_that_moves_the_pick_most(odd_run):
    explanation = odd_run.explain("q0")
    slopes = [abs(slope) for slope in explanation.influence]
    drawing = draw(explanation, max_claims=1)
    assert drawing.nodes[0].number == slopes.index(max(slopes))
    assert drawing.left_out == "Not drawn: 1 lesser claim."
