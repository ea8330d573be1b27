"""The public calls on top-N lists."""
