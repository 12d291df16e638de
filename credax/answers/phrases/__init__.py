"""What a phrase gives as an answer: an option, a number, a formula, a value or words."""
