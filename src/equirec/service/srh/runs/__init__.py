"""Running the library's recommenders and measures over one project."""
