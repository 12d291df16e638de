import math
from collections import defaultdict
from itertools import combinations, pairwise

import pytest

from benchmarks.debates import debate
from credax.claims import Candidate, build_graph
from credax.views.graph.drawing import draw, wrap


@pytest.fixture(params=[(1, 1, 2, 0), (3, 1, 3, 1), (6, 1, 4, 2), (3, 3, 5, 3), (9, 2, 6, 4)])
def graph(request):
    agents, rounds, steps, seed = request.param
    question = debate(agents, rounds, steps, seed=seed)
    return build_graph(question["question"], None, [Candidate(**c) for c in question["candidates"]])


def arrows(drawing):
    """Each edge with the points of its line, up to the tip of its head."""
    return [(a.join, [*a.line, a.head[0]]) for layer in drawing.layers.values() for a in layer]


def meets(box, start, end, margin=0):
    (left, right), (top, bottom) = map(sorted, zip(start, end, strict=True))
    across = left < box.x + box.width + margin and box.x - margin < right
    return across and top < box.y + box.height + margin and box.y - margin < bottom


def test_every_edge_runs_between_its_own_boxes_and_through_none(graph):
    drawing = draw(graph, max_claims=1000)
    boxes = {node.number: node.box for node in drawing.nodes}
    assert len(boxes) == len(graph.claims) + len(graph.answers)
    assert set(graph.edges) <= {join[:3] for join, _ in arrows(drawing)}
    for one, (x, y, width, height) in combinations(boxes.values(), 2):
        assert not meets(one, (x, y), (x + width, y + height))
    for join, points in arrows(drawing):
        assert meets(boxes[join.source], points[0], points[0], margin=0.01)
        assert meets(boxes[join.target], points[-1], points[-1], margin=0.01)
        assert all(0 <= x <= drawing.width and 0 <= y <= drawing.height for x, y in points)
        for start, end in pairwise(points):
            is_corner = math.dist(start, end) < 6
            assert is_corner or start[0] == end[0] or start[1] == end[1]
            assert not any(meets(box, start, end) for box in boxes.values())


@pytest.mark.parametrize("axis", [0, 1])
def test_lines_overlap_only_if_they_share_a_source_or_a_target(graph, axis):
    stretches = defaultdict(list)
    for join, points in arrows(draw(graph, max_claims=1000)):
        for start, end in pairwise(points):
            if start[axis] == end[axis]:
                stretches[start[axis]].append((*sorted([start[1 - axis], end[1 - axis]]), join))
    for in_line in stretches.values():
        for (low, high, one), (start, end, other) in combinations(in_line, 2):
            if low < end and start < high:
                assert one.source == other.source or one.target == other.target


def test_a_claim_is_wrapped_between_words_and_numbers_and_keeps_its_result():
    assert wrap("The bags hold 3 * 4 = 12 apples.") == ["The bags hold 3 * 4 = 12", "apples."]
    assert wrap("1000+2000+3000+4000+5000+6000+7000+8000+9000")[0] == "1000+2000+3000+4000+5000+"
    assert wrap("111,222,3333,4444,55555,66666,77777,88888,99999")[0].endswith("55555,")
    assert wrap("10+20+30+40+50+60+70+80+1,250.5+10+20+30+40+50")[1].startswith("1,250.5")
    assert wrap("一二三四五" * 6) == [
        "一二三四五一二三四五一二三四",
        "五一二三四五一二三四五一二三",
        "四五",
    ]
    first, cut, _, last = wrap("First of all " + "we go on and on, " * 20 + "so 3 + 4 = 7")
    assert first.startswith("First of all") and cut.startswith("…") and last.endswith("= 7")


def test_a_cut_graph_keeps_the_claim_that_moves_the_pick_most(odd_run):
    explanation = odd_run.explain("q0")
    slopes = [abs(slope) for slope in explanation.influence]
    drawing = draw(explanation, max_claims=1)
    assert drawing.nodes[0].number == slopes.index(max(slopes))
    assert drawing.left_out == "Not drawn: 1 lesser claim."
