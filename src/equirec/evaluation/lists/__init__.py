"""The top-N lists of any ranker, judged for their users and for the providers of their items."""
