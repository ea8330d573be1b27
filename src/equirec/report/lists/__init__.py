"""What reports say of top-N lists."""
