"""From the cells of a row to candidates, with their answers, scores and steps."""
