"""The experiment of Massolari & Santos (2024), on their data or on any other."""
