from credax.hanabi.game import NAMES


def parse_cards(text):
    """Cards written as in `R1 G5 W2`."""
    return [NAMES.index(name) for name in text.split()]
