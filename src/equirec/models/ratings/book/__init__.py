"""The five recommenders of Massolari & Santos (2024), as published or corrected."""
