"""One way to every list: request → candidates → scores → policy → list.

It knows no model. A model plugs its own scorer, policy and fallback into `stages.Pipeline`.
"""
