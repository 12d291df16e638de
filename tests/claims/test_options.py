import pytest

from credax.claims import Candidate, build_graph


def verdict(reasoning, choices, announcement=" The answer is (A)."):
    graph = build_graph("Which is it?", choices, [Candidate("a", reasoning + announcement)])
    assert graph.answers == ("A",)
    return graph.readings[0].features.get("ends_on_option", 0)


@pytest.mark.parametrize(
    ("reasoning", "choices"),
    [
        ("We get 3 * 4 = 12.", ["12 apples", "7 apples"]),
        ("The slope is 6 - 10 = -4.", ["−4", "4"]),
        ("The reciprocal is 11/3.", [r"\frac{11}{3}", r"\frac{3}{11}"]),
        ("The side is about 41.27 cm.", ["41", "45"]),
        ("Each gets 25 / 2 = 12.5.", ["13", "20"]),
        ("The gap is 50,000 - 29,850 = 20,150.", ["20,000", "30,000"]),
        ("The chance is about 0.33.", ["1/3", "1/4"]),
        ("Nothing is left, since 5 - 5 = 0.", ["0", "5"]),
        ("We get 3 * 4 = 12. That settles the matter.", ["12", "7"]),
        ("We get 3 * 4 = 12.", ["12", "12.0"]),
        (r"The matrix has the shape $3 \times 4$.", ["3 × 4", "4 × 3", "12"]),
        ("What remains is 90 - 5x.", ["90 −5x", "5x − 90"]),
        ("It is not Mars. The hottest planet is VENUS.", ["Venus", "Mars"]),
        ("So it takes in carbon dioxide.", ["carbon dioxide", "dioxide", "carbon"]),
        ("They are one and the same.", ["one and the same", "two things"]),
    ],
)
def test_reasoning_that_arrives_at_its_option_counts_for_it(reasoning, choices):
    assert verdict(reasoning, choices) == 1


@pytest.mark.parametrize(
    ("reasoning", "choices"),
    [
        ("We get 3 * 4 = 12.", ["7", "12"]),
        ("We get 3 * 4 = 12.", ["15", "20"]),
        ("The slope is 6 - 10 = -4.", ["4", "2"]),
        ("The cost is 2.3 * 8 = 18.4.", ["18.44", "19"]),
        ("We get 7 * 2 = 14.", ["10", "30"]),
        ("We get 2 / 5 = 0.4.", ["0", "3"]),
        ("The side is about 41.27 cm.", ["41", "41.3"]),
        (r"The matrix has the shape $4 \times 3$.", ["3 × 4", "4 × 3"]),
        ("It is not Venus. The hottest planet is Mars.", ["Venus", "Mars"]),
    ],
)
def test_reasoning_that_arrives_elsewhere_counts_against_it(reasoning, choices):
    assert verdict(reasoning, choices) == -1


@pytest.mark.parametrize(
    ("reasoning", "choices"),
    [
        ("", ["12", "7"]),
        ("Opposite angles are equal.", ["110", "70"]),
        ("Its clouds trap the heat.", ["Venus", "Mars"]),
        ("It is a marsupial of some kind.", ["Mars", "", "?"]),
    ],
)
def test_reasoning_that_names_no_result_counts_neither_way(reasoning, choices):
    assert verdict(reasoning, choices) == 0


def test_an_announcement_is_not_its_own_evidence():
    repeated = " The answer is (A) 15.\nFinal answer: 15"
    assert verdict("We get 3 * 4 = 12.", ["15", "20"], repeated) == -1
    assert verdict("", ["Venus", "Mars"], "The answer is Venus.") == 0


def test_working_in_the_announcing_sentence_counts():
    assert verdict("First 3 * 4 = 12. Then 12 + 2 = 14,", ["14", "12"], " so the answer is A.") == 1


def test_what_follows_the_last_announcement_does_not_count():
    assert verdict("We get 3 * 4 = 12.", ["12", "7"], " The answer is (A).\nPage 7 of 7") == 1
