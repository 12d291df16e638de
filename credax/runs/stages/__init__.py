"""What a batch of questions goes through, from model calls to decisions."""
