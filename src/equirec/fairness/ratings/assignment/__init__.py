"""The book's binary program, one candidate for each row, and its solvers."""
