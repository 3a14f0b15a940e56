"""The next moves for a plan: which there are, and what each is predicted to gain."""
